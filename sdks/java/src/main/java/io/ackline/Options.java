package io.ackline;

import java.util.Map;

/** Options that go to the core as the fields of a JSON request. */
abstract class Options {
  final Map<String, Object> fields;

  Options(Draft<?> builder) {
    fields = builder.fields.toMap();
  }

  /** What their builders share. {@code B} is the builder itself. */
  abstract static class Draft<B extends Draft<B>> {
    private final Fields fields = new Fields();

    @SuppressWarnings("unchecked")
    final B set(String name, Object value) {
      fields.set(name, value);
      return (B) this;
    }
  }
}
