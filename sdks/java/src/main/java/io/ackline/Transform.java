package io.ackline;

/**
 * The function of a {@link Pipeline} stage.
 *
 * @param <T> the record it is given
 * @param <R> what it returns
 */
@FunctionalInterface
public interface Transform<T, R> {
  /**
   * Transforms one record.
   *
   * @throws Exception to nack the record's sources, or a {@link Reject} to make them dead letters
   */
  R apply(T record) throws Exception;
}
