package io.ackline;

/** The call can never succeed with these arguments. */
public final class InvalidArgumentException extends AcklineException {
  private static final long serialVersionUID = 1;

  InvalidArgumentException(String message, boolean retryable) {
    super(ErrorCode.INVALID_ARGUMENT, message, retryable);
  }
}
