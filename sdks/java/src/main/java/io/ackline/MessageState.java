package io.ackline;

import java.time.Instant;
import java.util.Map;
import java.util.Optional;

/** One message on one subscription. Nothing is kept of a settled one but its state. */
public final class MessageState extends Report {
  MessageState(Map<?, ?> fields) {
    super(fields);
  }

  /** Where it stands. */
  public DeliveryState state() {
    return constant("state", DeliveryState.class).orElseThrow();
  }

  /** See {@link Pending#attempt}. */
  public int attempt() {
    return narrow(whole("attempt"));
  }

  /** See {@link Pending#holder}. */
  public Optional<String> holder() {
    return optional("holder", String.class);
  }

  /** See {@link Pending#dueAt}. */
  public Optional<Instant> dueAt() {
    return time("due_at");
  }

  /** When it became a dead letter. */
  public Optional<Instant> deadAt() {
    return time("dead_at");
  }

  /** See {@link Pending#reason}. */
  public Optional<String> reason() {
    return optional("reason", String.class);
  }

  /** See {@link Pending#detail}. */
  public Optional<String> detail() {
    return optional("detail", String.class);
  }

  /** See {@link Pending#waitsFor}. */
  public Optional<Limit> waitsFor() {
    return constant("waits_for", Limit.class);
  }
}
