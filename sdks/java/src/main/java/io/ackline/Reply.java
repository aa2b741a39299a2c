package io.ackline;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A cursor over what bindings-java/src/reply.rs wrote. */
final class Reply {
  private static final VarHandle INT =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle LONG =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  final byte[] bytes;
  private int position;

  Reply(byte[] bytes, int position) {
    this.bytes = bytes;
    this.position = position;
  }

  /** Returns a cursor at the start of the result, or throws the error that came instead. */
  static Reply open(byte[] bytes) {
    Reply reply = new Reply(bytes, 0);
    if (bytes[bytes.length - 1] != 0) {
      throw AcklineException.read(reply);
    }
    return reply;
  }

  int position() {
    return position;
  }

  /** The last byte is not part of the result. */
  int remaining() {
    return bytes.length - 1 - position;
  }

  Reply skip(int length) {
    position += length;
    return this;
  }

  Reply skipBlob() {
    return skip(Math.max(0, int32()));
  }

  byte int8() {
    return bytes[position++];
  }

  boolean flag() {
    return int8() != 0;
  }

  int int32() {
    position += Integer.BYTES;
    return (int) INT.get(bytes, position - Integer.BYTES);
  }

  long int64() {
    position += Long.BYTES;
    return (long) LONG.get(bytes, position - Long.BYTES);
  }

  /** A whole number that was sent as a double. */
  long whole() {
    return (long) Double.longBitsToDouble(int64());
  }

  /** Null for none. */
  byte[] blob() {
    int length = int32();
    return length == Request.NONE ? null : Arrays.copyOfRange(bytes, position, position += length);
  }

  /** Null for none. */
  String text() {
    int length = int32();
    return length == Request.NONE ? null : text(length);
  }

  String rest() {
    return text(remaining());
  }

  private String text(int length) {
    position += length;
    return new String(bytes, position - length, length, UTF_8);
  }
}
