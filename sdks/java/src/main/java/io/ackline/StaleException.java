package io.ackline;

/**
 * An ack in a transaction was refused: the lease is no longer the caller's, or an earlier delivery
 * has been committed. Roll the transaction back. Let it leave a handler, where it is no failure.
 */
public final class StaleException extends AcklineException {
  private static final long serialVersionUID = 1;

  StaleException(String message, boolean retryable) {
    super(ErrorCode.STALE, message, retryable);
  }
}
