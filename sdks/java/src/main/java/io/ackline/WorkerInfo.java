package io.ackline;

import java.time.Instant;
import java.util.Map;

/** A live consumer, in any process. Its counters are as they were at {@link #seenAt}. */
public final class WorkerInfo extends Counters {
  WorkerInfo(Map<?, ?> fields) {
    super(fields);
  }

  /** {@code host:pid} of its process. */
  public String holder() {
    return text("holder");
  }

  /** {@code rust}, {@code python}, {@code node}, {@code java} or {@code cli}. */
  public String language() {
    return text("language");
  }

  /** Its version of Ackline. */
  public String version() {
    return text("version");
  }

  /** When it started, by the store's clock. */
  public Instant startedAt() {
    return time("started_at").orElseThrow();
  }

  /** When it last reported. */
  public Instant seenAt() {
    return time("seen_at").orElseThrow();
  }

  /** How many handlers and stages it can run at once. */
  public int concurrency() {
    return narrow(whole("concurrency"));
  }
}
