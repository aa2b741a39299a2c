package io.ackline;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.util.Objects;

/** Conversions that fail where the JDK's would silently substitute a character. */
final class Utf8 {
  private static final char REPLACEMENT = '\ufffd';

  private Utf8() {}

  /** Encodes the argument called {@code name}. */
  static byte[] encode(String name, String text) {
    byte[] bytes = Objects.requireNonNull(text, name).getBytes(UTF_8);
    for (int i = 0; i < text.length(); i++) {
      char unit = text.charAt(i);
      if (Character.isSurrogate(unit)
          && (++i == text.length() || !Character.isSurrogatePair(unit, text.charAt(i)))) {
        throw new InvalidArgumentException(
            name + " holds a lone surrogate; pass valid Unicode text, or bytes", false);
      }
    }
    return bytes;
  }

  static String decodePayload(byte[] bytes, int start, int length) {
    String text = new String(bytes, start, length, UTF_8);
    // The strict decoder is slow, and has nothing to add unless something was replaced.
    if (text.indexOf(REPLACEMENT) >= 0) {
      try {
        UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes, start, length));
      } catch (CharacterCodingException malformed) {
        throw new InvalidArgumentException(
            "the payload is not UTF-8 text; read it as bytes", false);
      }
    }
    return text;
  }
}
