package io.ackline;

import java.time.Instant;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * An unsettled message with what it waits for. This is no lease of it, and its {@link #attempt}
 * counts the attempts so far.
 */
public final class PendingMessage extends Message {
  private final Pending pending;

  private PendingMessage(Batch batch, int start, Object pending) {
    super(batch, start);
    this.pending = new Pending((Map<?, ?>) pending);
  }

  static List<PendingMessage> readAll(AdminCall.Described reply) {
    Iterator<?> states = ((List<?>) reply.about()).iterator();
    return reply.messages((batch, start) -> new PendingMessage(batch, start, states.next()));
  }

  /** See {@link Pending#state}. */
  public PendingState state() {
    return pending.state();
  }

  /** See {@link Pending#holder}. */
  public Optional<String> holder() {
    return pending.holder();
  }

  /** See {@link Pending#dueAt}. */
  public Optional<Instant> dueAt() {
    return pending.dueAt();
  }

  /** See {@link Pending#reason}. */
  public Optional<String> reason() {
    return pending.reason();
  }

  /** See {@link Pending#detail}. */
  public Optional<String> detail() {
    return pending.detail();
  }

  /** See {@link Pending#waitsFor}. */
  public Optional<Limit> waitsFor() {
    return pending.waitsFor();
  }
}
