package io.ackline;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;

/** One tenant of a subscription. */
public final class TenantInfo extends Report {
  TenantInfo(Map<?, ?> fields) {
    super(fields);
  }

  /** Empty for the messages that have no tenant. */
  public String name() {
    return text("name");
  }

  /** Its unsettled messages. */
  public long lag() {
    return whole("lag");
  }

  /** Those of them that are leased. */
  public long leased() {
    return whole("leased");
  }

  /** The age of the oldest of them. */
  public Optional<Duration> oldestAge() {
    return duration("oldest_age");
  }

  /** Its share of a fair subscription. */
  public int weight() {
    return narrow(whole("weight"));
  }

  /** The cap that holds for it: its own, or else the subscription's {@code tenantMaxLeased}. */
  public OptionalInt maxLeased() {
    return cap("max_leased");
  }

  /** The rate that holds for it, likewise. */
  public Optional<Rate> rate() {
    return rateOf("rate");
  }

  /** Whether {@link Client#setTenant Client.setTenant} has paused it. */
  public boolean paused() {
    return flag("paused");
  }

  /** The limit that keeps its next message from being leased now. */
  public Optional<Limit> waitsFor() {
    return constant("waits_for", Limit.class);
  }
}
