package io.ackline;

/** The back end refused the credentials or lacks a permission. */
public final class UnauthorizedException extends AcklineException {
  private static final long serialVersionUID = 1;

  UnauthorizedException(String message, boolean retryable) {
    super(ErrorCode.UNAUTHORIZED, message, retryable);
  }
}
