package io.ackline;

import java.time.Duration;
import java.util.Objects;

/** For {@link Client#nackMessage(Message, NackOptions)}. */
public final class NackOptions {
  static final NackOptions NONE = builder().build();

  private final Duration delay;
  private final String reason;
  private final String detail;

  private NackOptions(Builder builder) {
    delay = builder.delay;
    reason = builder.reason;
    detail = builder.detail;
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  static NackOptions of(Duration delay) {
    return builder().delay(delay).build();
  }

  Request writeTo(Request request) {
    return request.duration(delay).optionalText("reason", reason).optionalText("detail", detail);
  }

  /** Builds {@link NackOptions}. */
  public static final class Builder {
    private Duration delay;
    private String reason;
    private String detail;

    private Builder() {}

    /** How long until the message is available again. No time by default. */
    public Builder delay(Duration delay) {
      this.delay = Objects.requireNonNull(delay, "delay");
      return this;
    }

    /** Why it failed, as {@code pending} and its dead letter will show. Null means no reason. */
    public Builder reason(String reason) {
      this.reason = reason;
      return this;
    }

    /** More about the failure, such as a stack trace. Null means none. */
    public Builder detail(String detail) {
      this.detail = detail;
      return this;
    }

    /** The options. */
    public NackOptions build() {
      return new NackOptions(this);
    }
  }
}
