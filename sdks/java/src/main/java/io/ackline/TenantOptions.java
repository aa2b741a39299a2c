package io.ackline;

/** For {@link Client#setTenant Client.setTenant}. What is not set stays as it is. */
public final class TenantOptions extends Options {
  private TenantOptions(Builder builder) {
    super(builder);
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link TenantOptions}. */
  public static final class Builder extends Draft<Builder> {
    private Builder() {}

    /** Its share of a fair subscription: from 1, the default, to 1,000. */
    public Builder weight(int weight) {
      return set("weight", weight);
    }

    /** Replaces the subscription's {@code tenantMaxLeased} for this tenant. */
    public Builder maxLeased(int maxLeased) {
      return set("max_leased", maxLeased);
    }

    /** Goes back to the subscription's {@code tenantMaxLeased}. */
    public Builder noMaxLeased() {
      return set("max_leased", Json.NULL);
    }

    /** Replaces the subscription's {@code tenantRate} for this tenant. */
    public Builder rate(Rate rate) {
      return set("rate", rate.json());
    }

    /** Goes back to the subscription's {@code tenantRate}. */
    public Builder noRate() {
      return set("rate", Json.NULL);
    }

    /** Whether its messages are held back. False also ends the wait of a {@link RetryLater}. */
    public Builder paused(boolean paused) {
      return set("paused", paused);
    }

    /** The options. */
    public TenantOptions build() {
      return new TenantOptions(this);
    }
  }
}
