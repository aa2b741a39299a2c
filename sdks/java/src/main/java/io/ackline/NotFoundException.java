package io.ackline;

/** The topic or subscription does not exist. */
public final class NotFoundException extends AcklineException {
  private static final long serialVersionUID = 1;

  NotFoundException(String message, boolean retryable) {
    super(ErrorCode.NOT_FOUND, message, retryable);
  }
}
