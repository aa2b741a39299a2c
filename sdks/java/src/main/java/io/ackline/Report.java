package io.ackline;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;

/**
 * A result that the core sent as a JSON object. These are not records, whose public constructors
 * and patterns would break when a field is added.
 */
abstract class Report {
  private final Map<?, ?> fields;

  Report(Map<?, ?> fields) {
    this.fields = fields;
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
