package io.ackline;

import java.time.Instant;
import java.util.Map;

/** A place in a topic. */
public final class Position {
  /** The oldest message still kept. */
  public static final Position EARLIEST = new Position("earliest");

  /** The next message to be published. */
  public static final Position LATEST = new Position("latest");

  final Object json;

  private Position(Object json) {
    this.json = json;
  }

  /** The first message at or after this offset. */
  public static Position offset(long offset) {
    return new Position(Map.of("offset", offset));
  }

  /** The first message published at or after this time. */
  public static Position time(Instant time) {
    return new Position(Map.of("time", Times.micros(time)));
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Position position && json.equals(position.json);
  }

  @Override
  public int hashCode() {
    return json.hashCode();
  }

  @Override
  public String toString() {
    return json.toString();
  }
}
