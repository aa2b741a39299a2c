import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.concurrent.Callable;

/** The application's SQLite file, which is also what a client takes as its outbox. */
record Shop(String path) implements Callable<Connection> {
  @Override
  public Connection call() throws SQLException {
    return DriverManager.getConnection("jdbc:sqlite:" + path + "?busy_timeout=60000");
  }

  Connection begin() throws SQLException {
    Connection tx = call();
    tx.setAutoCommit(false);
    return tx;
  }

  static void end(Connection tx, boolean commit) throws SQLException {
    try (tx) {
      if (commit) {
        tx.commit();
      } else {
        tx.rollback();
      }
    }
  }
}
