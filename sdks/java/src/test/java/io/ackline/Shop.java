package io.ackline;

import com.zaxxer.hikari.HikariDataSource;
import java.net.URI;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.UUID;

/** An application's own empty database, and a pool whose connections are not in autocommit. */
final class Shop implements AutoCloseable {
  static final String SQLITE = "sqlite";

  final HikariDataSource pool = new HikariDataSource();
  private final String name = "java_" + UUID.randomUUID().toString().replace("-", "");
  private final URI server;
  private final String jdbcUrl;

  /** {@code server} is a test server's URL, or {@link #SQLITE}. */
  Shop(String server, Path folder) throws SQLException {
    this.server = server.equals(SQLITE) ? null : URI.create(server);
    if (this.server == null) {
      jdbcUrl = "jdbc:sqlite:" + folder.resolve(name) + "?busy_timeout=60000&journal_mode=wal";
    } else {
      administer("CREATE DATABASE " + name);
      jdbcUrl = onServer("/" + name);
    }
    pool.setJdbcUrl(jdbcUrl);
    pool.setAutoCommit(false);
    pool.setMinimumIdle(0);
  }

  /** As Ackline takes it. */
  String url() {
    return server.resolve("/" + name).toString();
  }

  Connection open() throws SQLException {
    return DriverManager.getConnection(jdbcUrl);
  }

  Connection begin() throws SQLException {
    Connection tx = open();
    tx.setAutoCommit(false);
    return tx;
  }

  static void execute(Connection connection, String sql) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }

  void execute(String sql) throws SQLException {
    try (Connection connection = open()) {
      execute(connection, sql);
    }
  }

  /** How many rows of a table have been committed. */
  int count(String table) throws SQLException {
    try (Connection connection = open()) {
      String sql = "SELECT count(*) FROM " + table;
      return Integer.parseInt(new Jdbc(connection).query(sql, List.of()).get(0).get(0));
    }
  }

  @Override
  public void close() throws SQLException {
    pool.close();
    if (server != null) {
      administer("DROP DATABASE " + name + (isPostgres() ? " WITH (FORCE)" : ""));
    }
  }

  private boolean isPostgres() {
    return server.getScheme().startsWith("postgres");
  }

  private void administer(String sql) throws SQLException {
    try (Connection connection = DriverManager.getConnection(onServer(server.getPath()))) {
      execute(connection, sql);
    }
  }

  private String onServer(String path) {
    String driver = isPostgres() ? "postgresql" : "mariadb";
    String login = server.getUserInfo().replaceFirst(":", "&password=");
    return "jdbc:%s://%s:%s%s?user=%s"
        .formatted(driver, server.getHost(), server.getPort(), path, login);
  }
}
