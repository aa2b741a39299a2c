package io.ackline;

import java.util.Objects;

/** Throw this from a handler or a stage to make the message a dead letter, with no retry. */
public class Reject extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The dead letter shows {@code reason}. */
  public Reject(String reason) {
    super(Objects.requireNonNull(reason, "reason"));
  }

  /** The dead letter shows {@code reason}, and {@code onError} can see the cause. */
  public Reject(String reason, Throwable cause) {
    super(Objects.requireNonNull(reason, "reason"), cause);
  }
}
