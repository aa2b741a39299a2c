package io.ackline;

/** The back end did not answer in time. A write may or may not have happened. */
public final class UnavailableException extends AcklineException {
  private static final long serialVersionUID = 1;

  UnavailableException(String message, boolean retryable) {
    super(ErrorCode.UNAVAILABLE, message, retryable);
  }
}
