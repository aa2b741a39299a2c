package io.ackline;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Gathers a {@code where}: for each header's name, the patterns of which it must match one. */
final class HeaderPatterns {
  private final Map<String, List<String>> byName = new HashMap<>();

  /** Adds or replaces these headers' patterns, and returns a copy of all so far. */
  Map<String, List<String>> with(Map<String, ? extends Collection<String>> more) {
    more.forEach(
        (name, patterns) ->
            byName.put(Objects.requireNonNull(name, "name"), List.copyOf(patterns)));
    return Map.copyOf(byName);
  }
}
