package io.ackline;

/**
 * Does the work for a message, a batch or a record. Returning is success, so a handler that only
 * starts the work must take an {@link Ack} or use {@link AckMode#MANUAL}.
 *
 * @param <T> what it is given
 */
@FunctionalInterface
public interface Handler<T> {
  /**
   * Handles one input.
   *
   * @throws Exception to nack the message, a {@link Reject} to make it a dead letter, or a {@link
   *     RetryLater} to put it off
   */
  void handle(T input) throws Exception;
}
