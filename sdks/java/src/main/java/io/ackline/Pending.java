package io.ackline;

import java.time.Instant;
import java.util.Map;
import java.util.Optional;

/** One unsettled message. */
public final class Pending extends Report {
  Pending(Map<?, ?> fields) {
    super(fields);
  }

  /** Its place in the topic. */
  public long offset() {
    return whole("offset");
  }

  /** What it waits for. */
  public PendingState state() {
    return Json.constant(PendingState.class, optional("state", String.class).orElseThrow());
  }

  /** Attempts so far, a running one included. */
  public int attempt() {
    return (int) whole("attempt");
  }

  /** {@code host:pid} of the process that has it leased. */
  public Optional<String> holder() {
    return optional("holder", String.class);
  }

  /** When its lease or delay ends. */
  public Optional<Instant> dueAt() {
    return optional("due_at", Long.class).map(Times::instant);
  }

  /** Why its last attempt failed. */
  public Optional<String> reason() {
    return optional("reason", String.class);
  }
}
