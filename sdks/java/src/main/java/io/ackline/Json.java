package io.ackline;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Just enough JSON to talk to the core, because the jar has no dependencies. The reader sees only
 * what the core wrote, which is valid and has no white space.
 */
final class Json {
  /** An explicit null, in maps that allow no real one. */
  static final Object NULL = new Object();

  private final String text;
  private int position;

  private Json(String text) {
    this.text = text;
  }

  static String write(Object value) {
    if (value == NULL) {
      return "null";
    } else if (value instanceof String string) {
      return quote(string);
    } else if (value instanceof Duration duration) {
      return Double.toString(Times.seconds(duration));
    } else if (value instanceof Enum<?> constant) {
      return quote(constant.name().toLowerCase(Locale.ROOT));
    } else if (value instanceof Supplier<?> late) {
      // It is made only now, so that its error fails a future like any other.
      return write(late.get());
    } else if (value instanceof Map<?, ?> map) {
      StringJoiner out = new StringJoiner(",", "{", "}");
      map.forEach((name, field) -> out.add(write(name) + ":" + write(field)));
      return out.toString();
    } else if (value instanceof Collection<?> items) {
      StringJoiner out = new StringJoiner(",", "[", "]");
      items.forEach(item -> out.add(write(item)));
      return out.toString();
    }
    return Objects.requireNonNull(value, "an element is null").toString();
  }

  private static String quote(String string) {
    StringBuilder out = new StringBuilder("\"");
    for (int i = 0; i < string.length(); i++) {
      char unit = string.charAt(i);
      if (unit < ' ' || unit == '"' || unit == '\\') {
        out.append(String.format("\\u%04x", (int) unit));
      } else {
        out.append(unit);
      }
    }
    return out.append('"').toString();
  }

  /** Returns a map, a list, a string, a long, a double, a boolean or null. */
  static Object read(String text) {
    return new Json(text).value();
  }

  /** Empty for a name that only a later release of the core knows. */
  static <E extends Enum<E>> Optional<E> constant(Class<E> type, Object name) {
    return Arrays.stream(type.getEnumConstants())
        .filter(constant -> constant.name().equalsIgnoreCase((String) name))
        .findAny();
  }

  /** An unmodifiable copy of an object that was read, in the same order. */
  static <V> Map<String, V> convertValues(Object object, Function<Object, V> convert) {
    Map<String, V> copy = new LinkedHashMap<>();
    ((Map<?, ?>) object).forEach((name, value) -> copy.put((String) name, convert.apply(value)));
    return Collections.unmodifiableMap(copy);
  }

  private Object value() {
    if (take('{')) {
      Map<Object, Object> map = new LinkedHashMap<>();
      while (!take('}')) {
        Object name = value();
        take(':');
        map.put(name, value());
        take(',');
      }
      return map;
    } else if (take('[')) {
      List<Object> list = new ArrayList<>();
      while (!take(']')) {
        list.add(value());
        take(',');
      }
      return list;
    }
    return take('"') ? string() : literal();
  }

  private String string() {
    StringBuilder out = new StringBuilder();
    while (!take('"')) {
      out.append(take('\\') ? escaped() : text.charAt(position++));
    }
    return out.toString();
  }

  private char escaped() {
    char letter = text.charAt(position++);
    return switch (letter) {
      case 'b' -> '\b';
      case 'f' -> '\f';
      case 'n' -> '\n';
      case 'r' -> '\r';
      case 't' -> '\t';
      case 'u' -> (char) Integer.parseInt(text, position, position += 4, 16);
      default -> letter;
    };
  }

  private Object literal() {
    int start = position;
    while (position < text.length() && ",]}".indexOf(text.charAt(position)) < 0) {
      position++;
    }
    String word = text.substring(start, position);
    return switch (word) {
      case "null" -> null;
      case "true", "false" -> Boolean.valueOf(word);
      default ->
          word.contains(".") || word.contains("e")
              ? (Object) Double.valueOf(word)
              : (Object) Long.valueOf(word);
    };
  }

  private boolean take(char expected) {
    boolean found = text.charAt(position) == expected;
    position += found ? 1 : 0;
    return found;
  }
}
