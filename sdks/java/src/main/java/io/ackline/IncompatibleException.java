package io.ackline;

/** The data was stored by a newer release, or by another program. */
public final class IncompatibleException extends AcklineException {
  private static final long serialVersionUID = 1;

  IncompatibleException(String message, boolean retryable) {
    super(ErrorCode.INCOMPATIBLE, message, retryable);
  }
}
