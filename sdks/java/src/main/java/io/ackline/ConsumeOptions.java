package io.ackline;

import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;

/**
 * For {@link Client#consume}, {@link Client#messages} and {@link Client#pipeline}. Each refuses an
 * option that does not apply to it.
 */
public final class ConsumeOptions {
  static final ConsumeOptions NONE = builder().build();

  final Map<String, Object> fields;
  final BiConsumer<Throwable, Object> onError;

  private ConsumeOptions(Builder builder) {
    fields = builder.fields.toMap();
    onError = builder.onError;
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link ConsumeOptions}. */
  public static final class Builder {
    private final Fields fields = new Fields();
    private BiConsumer<Throwable, Object> onError;

    private Builder() {}

    /** {@link AckMode#ON_SUCCESS} by default. */
    public Builder ackMode(AckMode ackMode) {
      fields.set("ack_mode", ackMode);
      return this;
    }

    /** How many handlers may run at once, each on its own thread. 1 by default. */
    public Builder concurrency(int concurrency) {
      fields.set("concurrency", concurrency);
      return this;
    }

    /** The most messages to hold at once. 1,000 by default. */
    public Builder maxInFlight(int maxInFlight) {
      fields.set("max_in_flight", maxInFlight);
      return this;
    }

    /** How long a lease lasts once renewals stop, as after a crash. 30 s by default. */
    public Builder visibility(Duration visibility) {
      fields.set("visibility", visibility);
      return this;
    }

    /** How long a handler may take before it loses its lease. An hour by default. */
    public Builder maxProcessing(Duration maxProcessing) {
      fields.set("max_processing", maxProcessing);
      return this;
    }

    /** The delay after a first failure. It doubles with each attempt. 1 s by default. */
    public Builder backoff(Duration backoff) {
      fields.set("backoff", backoff);
      return this;
    }

    /** The longest delay after a failure. 5 minutes by default. */
    public Builder maxBackoff(Duration maxBackoff) {
      fields.set("max_backoff", maxBackoff);
      return this;
    }

    /** How long a batch may wait to fill. 1 s by default. */
    public Builder batchWait(Duration batchWait) {
      fields.set("batch_wait", batchWait);
      return this;
    }

    /** Whether to end once every message is settled. False by default. */
    public Builder exitOnEmpty(boolean exitOnEmpty) {
      fields.set("exit_on_empty", exitOnEmpty);
      return this;
    }

    /** Is given what a handler or stage threw, and its input: a message, a batch or a record. */
    public Builder onError(BiConsumer<Throwable, Object> onError) {
      this.onError = Objects.requireNonNull(onError, "onError");
      return this;
    }

    /** The options. */
    public ConsumeOptions build() {
      return new ConsumeOptions(this);
    }
  }
}
