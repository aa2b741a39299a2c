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
    return constant("state", PendingState.class).orElseThrow();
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
    return time("due_at");
  }

  /** Why its last attempt failed. */
  public Optional<String> reason() {
    return optional("reason", String.class);
  }

  /** More about that failure: its stack trace with its causes, and the worker. */
  public Optional<String> detail() {
    return optional("detail", String.class);
  }

  /** The limit that holds it back, if it is ready and one does. */
  public Optional<Limit> waitsFor() {
    return constant("waits_for", Limit.class);
  }
}
