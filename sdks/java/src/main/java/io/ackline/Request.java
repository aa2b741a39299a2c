package io.ackline;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;

/** A growing buffer in the layout that bindings-java/src/request.rs reads. */
final class Request {
  static final int NONE = -1;

  /** Far above the core's limits, and safely below the largest array. */
  private static final int MAX_SIZE = 1 << 30;

  private ByteBuffer buffer = allocate(256);

  byte[] bytes() {
    return buffer.array();
  }

  int length() {
    return buffer.position();
  }

  /** Makes room for {@code more} bytes. */
  Request reserve(long more) {
    if (more > buffer.remaining()) {
      long needed = length() + more;
      if (needed > MAX_SIZE) {
        throw new TooLargeException("this call holds over 1 GiB; send smaller batches", false);
      }
      long capacity = Math.min(MAX_SIZE, Math.max(needed, 2L * buffer.capacity()));
      buffer = allocate((int) capacity).put(buffer.flip());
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

  private static ByteBuffer allocate(int capacity) {
    return ByteBuffer.allocate(capacity).order(ByteOrder.LITTLE_ENDIAN);
  }
}
