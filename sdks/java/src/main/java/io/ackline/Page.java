package io.ackline;

import java.util.List;
import java.util.Optional;

/** What one call of {@link Client#browse(String, BrowseOptions) Client.browse} found. */
public final class Page {
  private final List<Message> messages;
  private final String next;

  private Page(List<Message> messages, String next) {
    this.messages = messages;
    this.next = next;
  }

  static Page read(AdminCall.Described reply) {
    return new Page(reply.messages(Message::new), (String) reply.about());
  }

  /** They are not leased. Their subscription is empty, and their attempt is 0. */
  public List<Message> messages() {
    return messages;
  }

  /** For {@link BrowseOptions.Builder#start(String)}. Empty at the end of the log. */
  public Optional<String> next() {
    return Optional.ofNullable(next);
  }

  @Override
  public String toString() {
    return "Page[messages=%s, next=%s]".formatted(messages.size(), next);
  }
}
