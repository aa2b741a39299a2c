package io.ackline;

import java.time.Duration;
import java.util.Map;
import java.util.Objects;

/**
 * A limit on how often leases begin, over all workers: in any span of time T, at most {@code burst
 * + count * T / per}. The call that it is given to checks the numbers.
 */
public final class Rate {
  private final int count;
  private final Duration per;
  private final int burst;

  private Rate(int count, Duration per, int burst) {
    this.count = count;
    this.per = Objects.requireNonNull(per, "per");
    this.burst = burst;
  }

  /** This many a second, evenly spaced. */
  public static Rate of(int count) {
    return of(count, Duration.ofSeconds(1));
  }

  /** This many in each {@code per}, evenly spaced. */
  public static Rate of(int count, Duration per) {
    return of(count, per, 1);
  }

  /** Also lets {@code burst} begin at once after a lull. Raise it for high rates. */
  public static Rate of(int count, Duration per, int burst) {
    return new Rate(count, per, burst);
  }

  static Rate read(Map<?, ?> json) {
    Duration per = Times.duration(((Number) json.get("per")).doubleValue());
    return new Rate(
        Report.narrow((Long) json.get("count")), per, Report.narrow((Long) json.get("burst")));
  }

  /** How many leases may begin in each {@link #per}. */
  public int count() {
    return count;
  }

  /** The span of time that {@link #count} is for. */
  public Duration per() {
    return per;
  }

  /** How many may begin at once. */
  public int burst() {
    return burst;
  }

  Map<String, Object> json() {
    return Map.of("count", count, "per", per, "burst", burst);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Rate rate
        && count == rate.count
        && per.equals(rate.per)
        && burst == rate.burst;
  }

  @Override
  public int hashCode() {
    return Objects.hash(count, per, burst);
  }

  @Override
  public String toString() {
    return "Rate[count=%s, per=%s, burst=%s]".formatted(count, per, burst);
  }
}
