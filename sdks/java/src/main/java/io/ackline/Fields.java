package io.ackline;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** A JSON request under construction. What is never set is left to the core's default. */
final class Fields {
  private final Map<String, Object> values = new HashMap<>();

  Fields set(String name, Object value) {
    values.put(name, Objects.requireNonNull(value, name));
    return this;
  }

  Fields setIfGiven(String name, Object value) {
    return value == null ? this : set(name, value);
  }

  Fields setAll(Map<String, Object> more) {
    values.putAll(more);
    return this;
  }

  Map<String, Object> toMap() {
    return Map.copyOf(values);
  }

  Request writeTo(Request request) {
    return request.text("an argument", Json.write(values));
  }
}
