package io.ackline;

import java.time.Duration;
import java.util.Map;

/** For {@link Client#createTopic(String, TopicOptions)}. What is not set stays as it is. */
public final class TopicOptions {
  final Map<String, Object> fields;

  private TopicOptions(Builder builder) {
    fields = builder.fields.toMap();
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link TopicOptions}. */
  public static final class Builder {
    private final Fields fields = new Fields();

    private Builder() {}

    /** The age below which settled messages are kept for replay. An hour on a new topic. */
    public Builder retention(Duration retention) {
      fields.set("retention", retention);
      return this;
    }

    /** The age at which even unsettled messages are deleted. A new topic has none. */
    public Builder maxAge(Duration maxAge) {
      fields.set("max_age", maxAge);
      return this;
    }

    /** Removes the topic's {@link #maxAge}. */
    public Builder noMaxAge() {
      fields.set("max_age", Json.NULL);
      return this;
    }

    /** How long a {@code dedupId} is remembered. Five minutes on a new topic. */
    public Builder dedupWindow(Duration dedupWindow) {
      fields.set("dedup_window", dedupWindow);
      return this;
    }

    /** The options. */
    public TopicOptions build() {
      return new TopicOptions(this);
    }
  }
}
