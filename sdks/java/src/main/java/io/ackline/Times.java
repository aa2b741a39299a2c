package io.ackline;

import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;

/** The core takes durations as seconds, and times as microseconds since the epoch. */
final class Times {
  private Times() {}

  static double seconds(Duration duration) {
    return duration.getSeconds() + duration.getNano() / 1e9;
  }

  static Duration duration(double seconds) {
    return Duration.of(Math.round(seconds * 1e6), ChronoUnit.MICROS);
  }

  static double micros(Instant time) {
    return time.getEpochSecond() * 1e6 + time.getNano() / 1000;
  }

  static Instant instant(long micros) {
    return Instant.EPOCH.plus(micros, ChronoUnit.MICROS);
  }
}
