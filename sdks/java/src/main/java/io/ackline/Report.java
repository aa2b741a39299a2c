package io.ackline;

import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;

/**
 * A result that the core sent as a JSON object. These are not records, whose public constructors
 * and patterns would break when a field is added.
 */
abstract class Report {
  private static final String UNKNOWN =
      "this jar does not know the %s %s; use it with the native library of its own release";

  private final Map<?, ?> fields;

  Report(Map<?, ?> fields) {
    this.fields = fields;
  }

  /** Other languages can set numbers that no int holds. */
  static int narrow(long number) {
    return (int) Math.min(number, Integer.MAX_VALUE);
  }

  final long whole(String name) {
    return (Long) fields.get(name);
  }

  final boolean flag(String name) {
    return (Boolean) fields.get(name);
  }

  final <T> Optional<T> optional(String name, Class<T> type) {
    return Optional.ofNullable(type.cast(fields.get(name)));
  }

  final Optional<Duration> duration(String name) {
    return optional(name, Number.class).map(seconds -> Times.duration(seconds.doubleValue()));
  }

  final String text(String name) {
    return (String) fields.get(name);
  }

  final OptionalInt cap(String name) {
    return fields.get(name) instanceof Long cap ? OptionalInt.of(narrow(cap)) : OptionalInt.empty();
  }

  final Optional<Instant> time(String name) {
    return optional(name, Long.class).map(Times::instant);
  }

  final Optional<Rate> rateOf(String name) {
    return Optional.ofNullable((Map<?, ?>) fields.get(name)).map(Rate::read);
  }

  final <E extends Enum<E>> Optional<E> constant(String name, Class<E> type) {
    return optional(name, String.class)
        .map(
            text ->
                Json.constant(type, text)
                    .orElseThrow(
                        () -> new IncompatibleException(UNKNOWN.formatted(name, text), false)));
  }

  /** An unmodifiable copy of an object, with each value converted. */
  final <V> Map<String, V> map(String name, Function<Object, V> convert) {
    return Json.convertValues(fields.get(name), convert);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Report report
        && getClass() == report.getClass()
        && fields.equals(report.fields);
  }

  @Override
  public int hashCode() {
    return fields.hashCode();
  }

  @Override
  public String toString() {
    return getClass().getSimpleName() + fields;
  }
}
