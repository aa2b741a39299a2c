package io.ackline;

import java.time.Duration;
import java.util.Map;

/** For {@link Ackline#connect(String, ConnectOptions)}. */
public final class ConnectOptions {
  final Map<String, Object> fields;

  private ConnectOptions(Builder builder) {
    fields = builder.fields.toMap();
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  /** Builds {@link ConnectOptions}. */
  public static final class Builder {
    private final Fields fields = new Fields();

    private Builder() {}

    /** {@link Durability#STANDARD} by default. */
    public Builder durability(Durability durability) {
      fields.set("durability", durability);
      return this;
    }

    /** How long a call waits for the back end before it fails as unavailable. 30 s by default. */
    public Builder timeout(Duration timeout) {
      fields.set("timeout", timeout);
      return this;
    }

    /** The options. */
    public ConnectOptions build() {
      return new ConnectOptions(this);
    }
  }
}
