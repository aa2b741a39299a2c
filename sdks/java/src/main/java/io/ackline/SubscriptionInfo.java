package io.ackline;

import java.util.Map;

/** A subscription and its settings. */
public final class SubscriptionInfo extends Report {
  SubscriptionInfo(Map<?, ?> fields) {
    super(fields);
  }

  /** The subscription's name. */
  public String name() {
    return optional("name", String.class).orElseThrow();
  }

  /** Attempts before a dead letter; 0 for no limit. */
  public int maxAttempts() {
    return (int) Math.min(whole("max_attempts"), Integer.MAX_VALUE);
  }

  /** Whether one message per key is out at a time. */
  public boolean ordered() {
    return flag("ordered");
  }

  /** Whether leases are empty until it is resumed. */
  public boolean paused() {
    return flag("paused");
  }
}
