package io.ackline;

import java.time.Instant;
import java.util.Optional;

/**
 * A message that one subscription gave up on. Its {@link #attempt} is the last one made. It is not
 * leased: use {@link Client#redrive} or {@link Client#discardDeadLetters} in place of settling it.
 */
public final class DeadLetter extends Message {
  DeadLetter(Batch batch, int start) {
    super(batch, start);
  }

  /** Why the last attempt failed. */
  public Optional<String> reason() {
    return Optional.ofNullable(blob(REASON).text());
  }

  /** When it became a dead letter. */
  public Instant deadAt() {
    return Times.instant(field(DEAD_AT).whole());
  }
}
