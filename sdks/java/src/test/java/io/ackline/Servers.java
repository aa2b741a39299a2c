package io.ackline;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;

/** The URLs of the test servers, each named by its scheme. */
final class Servers {
  private static final Set<String> BROKERS = Set.of("kafka", "sqs");

  private Servers() {}

  static Stream<Named<String>> logStores() throws IOException {
    return all().filter(server -> !BROKERS.contains(server.getName()));
  }

  static Stream<Named<String>> brokers() throws IOException {
    return all().filter(server -> BROKERS.contains(server.getName()));
  }

  /** Those that can be an application's database. MariaDB is no back end, so it is listed apart. */
  static List<String> databases() throws IOException {
    List<String> urls = new ArrayList<>(all().map(Named::getPayload).toList());
    Path mariadb = Path.of("../../.servers/mysql-url");
    if (System.getenv("ACKLINE_TEST_URLS") == null || !urls.isEmpty() && Files.exists(mariadb)) {
      urls.add(Files.readString(mariadb).strip());
    }
    return urls.stream().filter(url -> url.matches("(postgres|mysql).*")).toList();
  }

  /** The URL of an empty store on this server. */
  static String fresh(String server) {
    String parameter = server.startsWith("postgres") ? "schema" : "prefix";
    String name = "java_" + UUID.randomUUID().toString().replace("-", "");
    return server + (server.contains("?") ? "&" : "?") + parameter + "=" + name;
  }

  private static Stream<Named<String>> all() throws IOException {
    String urls = System.getenv("ACKLINE_TEST_URLS");
    if (urls == null) {
      Path file = Path.of("../../.servers/urls");
      assertTrue(
          Files.exists(file),
          "run `make servers`, or set ACKLINE_TEST_URLS (empty for SQLite alone)");
      urls = Files.readString(file);
    }
    return Arrays.stream(urls.split("\\s+"))
        .filter(url -> !url.isEmpty())
        .map(url -> Named.of(url.split(":")[0], url));
  }
}
