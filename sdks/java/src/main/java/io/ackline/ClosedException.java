package io.ackline;

/** The client was closed. */
public final class ClosedException extends AcklineException {
  private static final long serialVersionUID = 1;

  ClosedException(String message, boolean retryable) {
    super(ErrorCode.CLOSED, message, retryable);
  }
}
