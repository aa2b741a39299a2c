package io.ackline;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;

/** The state of one subscription. */
public final class Stats extends Report {
  Stats(Map<?, ?> fields) {
    super(fields);
  }

  /** Messages that can be leased, or that wait only for their key. */
  public long ready() {
    return whole("ready");
  }

  /** Messages under a lease that has not expired. */
  public long leased() {
    return whole("leased");
  }

  /** Messages that wait for a publish delay or a nack delay to end. */
  public long delayed() {
    return whole("delayed");
  }

  /** The sum of ready, leased and delayed. */
  public long lag() {
    return whole("lag");
  }

  /** Dead letters now kept. */
  public long dead() {
    return whole("dead");
  }

  /** Unsettled messages that {@code maxAge} has ever deleted. */
  public long expired() {
    return whole("expired");
  }

  /** The age of the oldest unsettled message. */
  public Optional<Duration> oldestAge() {
    return duration("oldest_age");
  }

  /** The lowest unsettled offset, else the next to be published. */
  public long committedOffset() {
    return whole("committed_offset");
  }
}
