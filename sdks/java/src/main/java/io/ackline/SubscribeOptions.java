package io.ackline;

import java.util.Map;

/**
 * For {@link Client#subscribe(String, String, SubscribeOptions)}. What is not set stays as it is.
 */
public final class SubscribeOptions {
  final Map<String, Object> fields;

  private SubscribeOptions(Builder builder) {
    fields = builder.fields.toMap();
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link SubscribeOptions}. */
  public static final class Builder {
    private final Fields fields = new Fields();

    private Builder() {}

    /** Where a new subscription begins: the earliest by default. An existing one never moves. */
    public Builder start(Position start) {
      fields.set("start", start.json);
      return this;
    }

    /**
     * Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription.
     */
    public Builder maxAttempts(int maxAttempts) {
      fields.set("max_attempts", maxAttempts);
      return this;
    }

    /** Whether one message per key is out at a time, in publish order. Fixed at creation. */
    public Builder ordered(boolean ordered) {
      fields.set("ordered", ordered);
      return this;
    }

    /** The options. */
    public SubscribeOptions build() {
      return new SubscribeOptions(this);
    }
  }
}
