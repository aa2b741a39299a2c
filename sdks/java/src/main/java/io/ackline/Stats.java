package io.ackline;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;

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

  /** How long the message that has been due for longest has been. Delayed ones do not count. */
  public Optional<Duration> oldestDueAge() {
    return duration("oldest_due_age");
  }

  /** Live consumers, idle ones too. Empty on a broker, which cannot tell. */
  public OptionalLong workers() {
    return optional("workers", Long.class).map(OptionalLong::of).orElse(OptionalLong.empty());
  }

  /** The limit of the whole subscription that keeps its ready messages from being leased now. */
  public Optional<Limit> waitsFor() {
    return constant("waits_for", Limit.class);
  }
}
