package io.ackline;

/** What a back end's driver reported. The driver is not Java, so there is no stack trace. */
final class DriverException extends Exception {
  private static final long serialVersionUID = 1;

  DriverException(String message) {
    super(message, null, false, false);
  }
}
