package io.ackline;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs a subclass's tests on each log store, in a fresh file, schema or prefix. */
@ParameterizedClass
@MethodSource("stores")
abstract class EveryStoreFixture extends ClientFixture {
  private static final String SQLITE = "sqlite:";

  @Parameter String server;

  static Stream<Named<String>> stores() throws IOException {
    return Stream.concat(Stream.of(Named.of("sqlite", SQLITE)), Servers.logStores());
  }

  static ConsumeOptions.Builder untilEmpty() {
    return ConsumeOptions.builder().exitOnEmpty(true).backoff(Duration.ZERO);
  }

  static void finish(Consumer consumer) throws InterruptedException {
    assertTrue(consumer.join(LONG), "the consumer did not end");
  }

  @Override
  String newUrl() {
    return server.equals(SQLITE) ? super.newUrl() : Servers.fresh(server);
  }

  void limitAttempts(int attempts) {
    client.subscribe(T, S, SubscribeOptions.builder().maxAttempts(attempts).build());
  }
}
