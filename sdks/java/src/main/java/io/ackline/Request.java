package io.ackline;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;

/** A growing buffer in the layout that bindings-java/src/request.rs reads. */
final class Request {
  static final int NONE = -1;

  /** Safely below the largest array. */
  private static final int LARGEST = 1 << 30;

  private final int limit;

  /** Its first word is for the size of the rest. */
  private ByteBuffer buffer = allocate(256).position(Integer.BYTES);

  Request() {
    this(LARGEST);
  }

  Request(int limit) {
    this.limit = limit;
  }

  /** What a native method takes. */
  byte[] finish() {
    endBlob(Integer.BYTES);
    return buffer.array();
  }

  /** Makes room for {@code more} bytes. */
  Request reserve(long more) {
    if (more > buffer.remaining()) {
      grow(length() + more);
    }
    return this;
  }

  Request kind(Enum<?> kind) {
    reserve(1).buffer.put((byte) kind.ordinal());
    return this;
  }

  Request size(int size) {
    reserve(Integer.BYTES).buffer.putInt(size);
    return this;
  }

  Request handle(long handle) {
    reserve(Long.BYTES).buffer.putLong(handle);
    return this;
  }

  /** Null asks for the default. */
  Request number(Number number) {
    reserve(Double.BYTES).buffer.putDouble(number == null ? Double.NaN : number.doubleValue());
    return this;
  }

  /** Null asks for the default. */
  Request duration(Duration duration) {
    return number(duration == null ? null : Times.seconds(duration));
  }

  Request raw(byte[] bytes, int start, int length) {
    reserve(length).buffer.put(bytes, start, length);
    return this;
  }

  Request blob(byte[] bytes) {
    return size(bytes.length).raw(bytes, 0, bytes.length);
  }

  Request text(String name, String text) {
    return blob(Utf8.encode(name, text));
  }

  Request optionalText(String name, String text) {
    return text == null ? size(NONE) : text(name, text);
  }

  /** Starts a blob of unknown size, which {@link #endBlob} ends. */
  int startBlob() {
    return size(0).length();
  }

  void endBlob(int start) {
    buffer.putInt(start - Integer.BYTES, length() - start);
  }

  private int length() {
    return buffer.position();
  }

  private void grow(long needed) {
    if (needed > limit) {
      throw new TooLargeException(
          "this call holds over " + (limit >> 20) + " MiB; send smaller batches", false);
    }
    long capacity = Math.min(limit, Math.max(needed, 2L * buffer.capacity()));
    buffer = allocate((int) capacity).put(buffer.flip());
  }

  private static ByteBuffer allocate(int capacity) {
    return ByteBuffer.allocate(capacity).order(ByteOrder.LITTLE_ENDIAN);
  }
}
