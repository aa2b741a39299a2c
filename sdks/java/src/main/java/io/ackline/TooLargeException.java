package io.ackline;

/** A payload, key, header set or batch is over its limit. */
public final class TooLargeException extends AcklineException {
  private static final long serialVersionUID = 1;

  TooLargeException(String message, boolean retryable) {
    super(ErrorCode.TOO_LARGE, message, retryable);
  }
}
