package io.ackline;

/** This back end or platform cannot do that. */
public final class UnsupportedException extends AcklineException {
  private static final long serialVersionUID = 1;

  UnsupportedException(String message, boolean retryable) {
    super(ErrorCode.UNSUPPORTED, message, retryable);
  }
}
