package io.ackline;

/** The back end is full, read-only or damaged. */
public final class StorageException extends AcklineException {
  private static final long serialVersionUID = 1;

  StorageException(String message, boolean retryable) {
    super(ErrorCode.STORAGE, message, retryable);
  }
}
