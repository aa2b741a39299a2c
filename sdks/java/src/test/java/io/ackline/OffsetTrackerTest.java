package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;

class OffsetTrackerTest {
  private static final OptionalLong NOTHING = OptionalLong.empty();

  private final OffsetTracker tracker = new OffsetTracker();

  @Test
  void itCommitsOnlyBelowTheLowestOpenOffsetOfEachPartition() {
    List.of(5, 6, 7).forEach(tracker::track);
    tracker.track(1L << 60, 1);

    assertEquals(NOTHING, tracker.ack(7));
    assertEquals(OptionalLong.of((1L << 60) + 1), tracker.ack(1L << 60, 1));
    assertEquals(OptionalLong.of(6), tracker.ack(5));
    assertEquals(OptionalLong.of(8), tracker.ack(6));
    assertEquals(NOTHING, tracker.ack(6));
  }

  @Test
  void gapsNeverStallIt() {
    List.of(0, 1, 5, 9).forEach(tracker::track);

    List.of(9, 0, 5).forEach(tracker::ack);

    assertEquals(OptionalLong.of(10), tracker.ack(1));
  }

  @Test
  void aSeekBackForgetsOnlyWhatFollows() {
    List.of(5, 6, 7, 7).forEach(tracker::track);

    assertEquals(NOTHING, tracker.ack(7));
    tracker.revoke(0);
    assertEquals(NOTHING, tracker.ack(5));
    assertThrows(InvalidArgumentException.class, () -> tracker.track(-1));
  }
}
