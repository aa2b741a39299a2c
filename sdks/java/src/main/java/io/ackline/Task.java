package io.ackline;

import java.util.Objects;

/** Calls a user's function, and tells the worker if the outcome is more than "done". */
@FunctionalInterface
interface Task<T> {
  void run(T input, Worker worker) throws Exception;

  static <T> Task<T> of(Handler<? super T> handler) {
    Objects.requireNonNull(handler, "handler");
    return (input, worker) -> handler.handle(input);
  }

  /**
   * The core passes inputs as bare handles, but the types of the stages were checked as they were
   * chained.
   */
  @SuppressWarnings("unchecked")
  default void runUnchecked(Object input, Worker worker) throws Exception {
    run((T) input, worker);
  }
}
