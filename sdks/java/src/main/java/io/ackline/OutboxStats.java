package io.ackline;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** How an outbox stands. */
public final class OutboxStats extends Report {
  OutboxStats(Map<?, ?> fields) {
    super(fields);
  }

  /** Committed messages that have yet to be forwarded. */
  public long depth() {
    return whole("depth");
  }

  /** How long the oldest of them has waited. */
  public Optional<Duration> oldestAge() {
    return duration("oldest_age");
  }

  /** Messages that can never be sent, which are kept in {@code ackline_set_aside}. */
  public long setAside() {
    return whole("set_aside");
  }

  /** The latest ten of those, each with its id, its topic and why. */
  public List<String> reasons() {
    List<?> reasons = optional("reasons", List.class).orElseThrow();
    return reasons.stream().map(String.class::cast).toList();
  }
}
