package io.ackline;

import java.lang.System.Logger.Level;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.concurrent.Callable;
import javax.sql.DataSource;

/** Commits each statement by itself, on a connection that the application is not using. */
final class JdbcOutbox implements SqlAdapter<Exception> {
  @FunctionalInterface
  private interface Use<T> {
    T of(Jdbc jdbc) throws SQLException;
  }

  private final Callable<? extends Connection> source;
  private final boolean keeps;

  // Only the outbox's thread uses these.
  private Connection connection;
  private boolean cameWithoutAutoCommit;

  private JdbcOutbox(Callable<? extends Connection> source, boolean keeps) {
    this.source = source;
    this.keeps = keeps;
  }

  static SqlAdapter<?> borrowing(DataSource pool) {
    return new JdbcOutbox(pool::getConnection, false);
  }

  static SqlAdapter<?> keeping(Callable<? extends Connection> open) {
    return new JdbcOutbox(open, true);
  }

  /**
   * The caller of connect asks this, and a source may hand that thread the connection of its open
   * transaction. So this one is neither changed nor kept.
   */
  @Override
  public Dialect dialect() throws Exception {
    try (Connection any = source.call()) {
      return new Jdbc(any).dialect();
    }
  }

  @Override
  public List<List<String>> query(String sql, List<String> parameters) throws Exception {
    return run(jdbc -> jdbc.query(sql, parameters));
  }

  @Override
  public long update(String sql, List<String> parameters) throws Exception {
    return run(jdbc -> jdbc.update(sql, parameters));
  }

  /** Gives the connection back as it came, since not every pool resets one. */
  void disconnect() {
    try (Connection last = connection) {
      if (last != null && cameWithoutAutoCommit) {
        last.setAutoCommit(false);
      }
    } catch (SQLException | RuntimeException broken) {
      // The statement's own outcome is what counts.
      Log.write(Level.DEBUG, "a connection of the outbox did not close cleanly", broken);
    } finally {
      connection = null;
      cameWithoutAutoCommit = false;
    }
  }

  private <T> T run(Use<T> use) throws Exception {
    boolean keep = false;
    try {
      if (connection == null) {
        connection = source.call();
        cameWithoutAutoCommit = !connection.getAutoCommit();
        connection.setAutoCommit(true);
      }
      T answer = use.of(new Jdbc(connection));
      keep = keeps;
      return answer;
    } finally {
      if (!keep) {
        disconnect();
      }
    }
  }
}
