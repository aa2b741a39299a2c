package io.ackline;

import java.util.Locale;

/** What kind of failure an {@link AcklineException} is. Later releases may add codes. */
public enum ErrorCode {
  /** The call can never succeed with these arguments. */
  INVALID_ARGUMENT,
  /** The topic or subscription does not exist. */
  NOT_FOUND,
  /** This back end or platform cannot do that. */
  UNSUPPORTED,
  /** A payload, key, header set or batch is over its limit. */
  TOO_LARGE,
  /** The back end did not answer in time. A write may or may not have happened. */
  UNAVAILABLE,
  /** The back end refused the credentials or lacks a permission. */
  UNAUTHORIZED,
  /** The back end is full, read-only or damaged. */
  STORAGE,
  /** The data was stored by a newer release, or by another program. */
  INCOMPATIBLE,
  /** The client was closed. */
  CLOSED,
  /** A fault in Ackline itself. */
  INTERNAL,
  /** An ack in a transaction was refused, so that transaction must not commit. */
  STALE;

  /** The code as every SDK spells it, such as {@code not_found}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
