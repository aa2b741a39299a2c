package io.ackline;

import java.time.Duration;
import java.util.Objects;

/**
 * Throw this from a handler or a stage to put the message off with no attempt spent, as after an
 * HTTP 429. It is no failure: it is not logged, {@code onError} is not called, and it has no stack
 * trace.
 */
public class RetryLater extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Duration delay;
  private final RetryScope scope;

  /** Puts off only this message. */
  public RetryLater(Duration delay) {
    this(delay, RetryScope.MESSAGE);
  }

  /**
   * Lets no lease of {@code scope} begin for {@code delay}.
   *
   * @throws InvalidArgumentException if the delay is negative
   */
  public RetryLater(Duration delay, RetryScope scope) {
    super("retry in " + delay, null, true, false);
    this.delay = Objects.requireNonNull(delay, "delay");
    this.scope = Objects.requireNonNull(scope, "scope");
    if (delay.isNegative()) {
      throw new InvalidArgumentException("delay must not be negative, got " + delay, false);
    }
  }

  /** How long to wait. */
  public final Duration delay() {
    return delay;
  }

  /** What waits. */
  public final RetryScope scope() {
    return scope;
  }

  final Request writeTo(Request request) {
    return scope.writeTo(request.duration(delay));
  }
}
