package io.ackline;

import java.sql.Connection;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import javax.sql.DataSource;

/** For {@link Ackline#connect(String, ConnectOptions)}. */
public final class ConnectOptions extends Options {
  /** Null for none. Each client gets an adapter of its own, as one may keep a connection. */
  final Supplier<SqlAdapter<?>> outbox;

  /** Null for the default. */
  final Duration inboxRetention;

  private ConnectOptions(Builder builder) {
    super(builder);
    outbox = builder.outbox;
    inboxRetention = builder.inboxRetention;
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link ConnectOptions}. */
  public static final class Builder extends Draft<Builder> {
    private Supplier<SqlAdapter<?>> outbox;
    private Duration inboxRetention;

    private Builder() {}

    /** {@link Durability#STANDARD} by default. */
    public Builder durability(Durability durability) {
      return set("durability", durability);
    }

    /**
     * How long a call may take, queueing included, before it fails as unavailable. 30 s by default.
     */
    public Builder timeout(Duration timeout) {
      return set("timeout", timeout);
    }

    /** The most connections to PostgreSQL or Redis, like the URL's {@code pool_size}. */
    public Builder poolSize(int poolSize) {
      return set("pool_size", poolSize);
    }

    /**
     * Lets calls join transactions of this database, whatever the back end is. The client borrows a
     * connection for each statement of its own, so this should be a pool.
     */
    public Builder outbox(DataSource pool) {
      Objects.requireNonNull(pool, "outbox");
      outbox = () -> JdbcOutbox.borrowing(pool);
      return this;
    }

    /**
     * Like {@link #outbox(DataSource)}, with a function that opens a new connection. The client
     * keeps one until it fails or the client closes.
     */
    public Builder outbox(Callable<? extends Connection> open) {
      Objects.requireNonNull(open, "outbox");
      outbox = () -> JdbcOutbox.keeping(open);
      return this;
    }

    /** Like {@link #outbox(DataSource)}, with an adapter that commits each statement by itself. */
    public Builder outbox(SqlAdapter<?> adapter) {
      Objects.requireNonNull(adapter, "outbox");
      outbox = () -> adapter;
      return this;
    }

    /** How long the outbox's database remembers that a message was acked. 7 days by default. */
    public Builder inboxRetention(Duration inboxRetention) {
      this.inboxRetention = Objects.requireNonNull(inboxRetention, "inboxRetention");
      return this;
    }

    /** The options. */
    public ConnectOptions build() {
      return new ConnectOptions(this);
    }
  }
}
