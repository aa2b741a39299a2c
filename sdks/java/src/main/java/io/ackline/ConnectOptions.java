package io.ackline;

import java.time.Duration;

/** For {@link Ackline#connect(String, ConnectOptions)}. */
public final class ConnectOptions extends Options {
  private ConnectOptions(Builder builder) {
    super(builder);
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link ConnectOptions}. */
  public static final class Builder extends Draft<Builder> {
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

    /** The options. */
    public ConnectOptions build() {
      return new ConnectOptions(this);
    }
  }
}
