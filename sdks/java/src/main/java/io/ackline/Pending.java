package io.ackline;

import java.time.Instant;
import java.util.Map;
import java.util.Optional;

/** One unsettled message. */
public final class Pending extends Report {
  private static final String UNKNOWN_STATE =
      "this jar does not know the state %s; use it with the native library of its own release";

  Pending(Map<?, ?> fields) {
    super(fields);
  }

  /** Its place in the topic. */
  public long offset() {
    return whole("offset");
  }

  /** What it waits for. */
  public PendingState state() {
    String state = optional("state", String.class).orElseThrow();
    return Json.constant(PendingState.class, state)
        .orElseThrow(() -> new IncompatibleException(UNKNOWN_STATE.formatted(state), false));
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
