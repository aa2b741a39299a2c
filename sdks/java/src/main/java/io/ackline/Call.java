package io.ackline;

import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * One call on a client, which can be made blocking or not. Its arguments are written only then, so
 * that a bad one fails the future like any other error.
 */
record Call<T>(Kind kind, Consumer<Request> arguments, BiFunction<Client, Reply, T> result) {
  /** Well above what the core takes. It ends a hopeless batch before memory runs out. */
  private static final int LARGEST_PUBLISH = 128 << 20;

  /** In the order that bindings-java/src/request.rs expects. */
  enum Kind {
    ADMIN,
    PUBLISH,
    LEASE,
    ACK_AND_PUBLISH,
    ACK,
    NACK,
    REJECT,
    EXTEND,
    RELEASE
  }

  Request request() {
    boolean publishes = kind == Kind.PUBLISH || kind == Kind.ACK_AND_PUBLISH;
    Request request = publishes ? new Request(LARGEST_PUBLISH) : new Request();
    arguments.accept(request.kind(kind));
    return request;
  }

  <U> Call<U> map(Function<T, U> convert) {
    return new Call<>(kind, arguments, result.andThen(convert));
  }
}
