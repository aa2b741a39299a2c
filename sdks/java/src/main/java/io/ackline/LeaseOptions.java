package io.ackline;

import java.time.Duration;
import java.util.Objects;

/** For {@link Client#leaseTopic(String, String, LeaseOptions)}. */
public final class LeaseOptions {
  static final LeaseOptions NONE = builder().build();

  private final Integer limit;
  private final Duration visibility;
  private final Duration waitTime;

  private LeaseOptions(Builder builder) {
    limit = builder.limit;
    visibility = builder.visibility;
    waitTime = builder.waitTime;
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  static LeaseOptions of(int limit) {
    return builder().limit(limit).build();
  }

  static LeaseOptions of(int limit, Duration visibility) {
    return builder().limit(limit).visibility(visibility).build();
  }

  static LeaseOptions of(int limit, Duration visibility, Duration wait) {
    return builder().limit(limit).visibility(visibility).wait(wait).build();
  }

  boolean waits() {
    return waitTime != null && !waitTime.isZero();
  }

  void writeTo(Request request) {
    request.number(limit).duration(visibility).duration(waitTime);
  }

  /** Builds {@link LeaseOptions}. */
  public static final class Builder {
    private Integer limit;
    private Duration visibility;
    private Duration waitTime;

    private Builder() {}

    /** The most messages to return. 100 by default. */
    public Builder limit(int limit) {
      this.limit = limit;
      return this;
    }

    /** How long the lease lasts. 30 s by default. */
    public Builder visibility(Duration visibility) {
      this.visibility = Objects.requireNonNull(visibility, "visibility");
      return this;
    }

    /** How long to wait for a first message. Not at all by default. */
    public Builder wait(Duration wait) {
      waitTime = Objects.requireNonNull(wait, "wait");
      return this;
    }

    /** The options. */
    public LeaseOptions build() {
      return new LeaseOptions(this);
    }
  }
}
