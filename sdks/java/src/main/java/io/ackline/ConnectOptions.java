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

    /** How long a call waits for the back end before it fails as unavailable. 30 s by default. */
    public Builder timeout(Duration timeout) {
      return set("timeout", timeout);
    }

    /** The options. */
    public ConnectOptions build() {
      return new ConnectOptions(this);
    }
  }
}
