package io.ackline;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs a subclass's tests on SQLite and on each test server, in a fresh schema or prefix. */
@ParameterizedClass
@MethodSource("stores")
abstract class EveryStoreFixture extends ClientFixture {
  private static final String SQLITE = "sqlite:";

  @Parameter String server;

  static Stream<Named<String>> stores() throws IOException {
    String urls = System.getenv("ACKLINE_TEST_URLS");
    if (urls == null) {
      Path file = Path.of("../../.servers/urls");
      assertTrue(
          Files.exists(file),
          "run `make servers`, or set ACKLINE_TEST_URLS (empty for SQLite alone)");
      urls = Files.readString(file);
    }
    return Arrays.stream((SQLITE + " " + urls).trim().split("\\s+"))
        .map(url -> Named.of(url.split(":")[0], url));
  }

  static ConsumeOptions.Builder untilEmpty() {
    return ConsumeOptions.builder().exitOnEmpty(true).backoff(Duration.ZERO);
  }

  static void finish(Consumer consumer) throws InterruptedException {
    assertTrue(consumer.join(LONG), "the consumer did not end");
  }

  @Override
  String newUrl() {
    if (server.equals(SQLITE)) {
      return super.newUrl();
    }
    String parameter = server.startsWith("postgres") ? "schema" : "prefix";
    String name = "java_" + UUID.randomUUID().toString().replace("-", "");
    return server + (server.contains("?") ? "&" : "?") + parameter + "=" + name;
  }

  void limitAttempts(int attempts) {
    client.subscribe(T, S, SubscribeOptions.builder().maxAttempts(attempts).build());
  }
}
