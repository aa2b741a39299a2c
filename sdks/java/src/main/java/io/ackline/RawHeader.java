package io.ackline;

import java.util.Arrays;
import java.util.Optional;

/** A header as a broker holds it: any bytes for a name, and maybe no value. */
public final class RawHeader {
  private final byte[] name;
  private final byte[] value;

  RawHeader(byte[] name, byte[] value) {
    this.name = name;
    this.value = value;
  }

  /** A new copy of its name. */
  public byte[] name() {
    return name.clone();
  }

  /** A new copy of its value. Empty for a null header, which differs from one of no bytes. */
  public Optional<byte[]> value() {
    return Optional.ofNullable(value).map(byte[]::clone);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof RawHeader header
        && Arrays.equals(name, header.name)
        && Arrays.equals(value, header.value);
  }

  @Override
  public int hashCode() {
    return 31 * Arrays.hashCode(name) + Arrays.hashCode(value);
  }
}
