package io.ackline;

import java.util.Map;
import java.util.Optional;

/** A message with what has become of it. It is not leased, and its subscription is empty. */
public final class FoundMessage extends Message {
  private final Map<String, MessageState> states;

  private FoundMessage(Batch batch, int start, Object states) {
    super(batch, start);
    this.states = Json.convertValues(states, state -> new MessageState((Map<?, ?>) state));
  }

  static Optional<FoundMessage> read(AdminCall.Described reply) {
    return reply.messages((batch, start) -> new FoundMessage(batch, start, reply.about())).stream()
        .findFirst();
  }

  /** Its state on each of the topic's subscriptions, by their names. */
  public Map<String, MessageState> states() {
    return states;
  }
}
