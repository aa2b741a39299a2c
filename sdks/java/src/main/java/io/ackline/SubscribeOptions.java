package io.ackline;

/**
 * For {@link Client#subscribe(String, String, SubscribeOptions)}. What is not set stays as it is.
 */
public final class SubscribeOptions extends Options {
  private SubscribeOptions(Builder builder) {
    super(builder);
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link SubscribeOptions}. */
  public static final class Builder extends Draft<Builder> {
    private Builder() {}

    /** Where a new subscription begins: the earliest by default. An existing one never moves. */
    public Builder start(Position start) {
      return set("start", start.json);
    }

    /**
     * Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription.
     */
    public Builder maxAttempts(int maxAttempts) {
      return set("max_attempts", maxAttempts);
    }

    /** Whether one message per key is out at a time, in publish order. Fixed at creation. */
    public Builder ordered(boolean ordered) {
      return set("ordered", ordered);
    }

    /** The options. */
    public SubscribeOptions build() {
      return new SubscribeOptions(this);
    }
  }
}
