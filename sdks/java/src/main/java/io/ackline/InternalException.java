package io.ackline;

/** A fault in Ackline itself. */
public final class InternalException extends AcklineException {
  private static final long serialVersionUID = 1;

  InternalException(String message, boolean retryable) {
    super(ErrorCode.INTERNAL, message, retryable);
  }
}
