package io.ackline;

import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/**
 * A message that one subscription gave up on. Its {@link #attempt} is the last one made. It is not
 * leased: use {@link Client#redrive Client.redrive} or {@link Client#discardDeadLetters
 * Client.discardDeadLetters} in place of settling it.
 */
public final class DeadLetter extends Message {
  DeadLetter(Batch batch, int start) {
    super(batch, start);
  }

  /** Takes a listing from bindings-java/src/letters.rs. */
  static List<DeadLetter> readAll(Client client, Reply reply) {
    long listing = reply.int64();
    try {
      return popAll(client, listing, reply.int32());
    } catch (OutOfMemoryError noRoom) {
      String text = "Java's heap has no room for these dead letters; ask for less, or raise -Xmx";
      throw new InternalException(text, false);
    } finally {
      Native.dropLetters(listing);
    }
  }

  private static List<DeadLetter> popAll(Client client, long listing, int count) {
    DeadLetter[] letters = new DeadLetter[count];
    for (int at = count - 1; at >= 0; at--) {
      Reply one = Reply.open(Native.popLetter(listing));
      letters[at] = Batch.read(client, one, DeadLetter::new).get(0);
    }
    return Collections.unmodifiableList(Arrays.asList(letters));
  }

  /** Why the last attempt failed. */
  public Optional<String> reason() {
    return Optional.ofNullable(blob(REASON).text());
  }

  /** More about that failure: its stack trace with its causes, and the worker. */
  public Optional<String> detail() {
    return extra(TENANT).map(cursor -> cursor.skipBlob().text());
  }

  /** When it became a dead letter. */
  public Instant deadAt() {
    return Times.instant(field(DEAD_AT).whole());
  }
}
