package io.ackline;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** Runs statements on one connection, and does nothing else to it. */
record Jdbc(Connection connection) implements SqlAdapter<SQLException> {
  static SqlAdapter<SQLException> transaction(Connection tx) throws SQLException {
    if (Objects.requireNonNull(tx, "tx").getAutoCommit()) {
      throw new InvalidArgumentException(
          "tx is in autocommit, so it has no transaction to join; call setAutoCommit(false) first",
          false);
    }
    return new Jdbc(tx);
  }

  @Override
  public Dialect dialect() throws SQLException {
    String product = connection.getMetaData().getDatabaseProductName();
    return switch (product) {
      case "PostgreSQL" -> Dialect.POSTGRES;
      case "SQLite" -> Dialect.SQLITE;
      case "MySQL", "MariaDB" -> Dialect.MYSQL;
      default ->
          throw new InvalidArgumentException(
              "the database must be PostgreSQL, SQLite, MySQL or MariaDB, not " + product, false);
    };
  }

  @Override
  public List<List<String>> query(String sql, List<String> parameters) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql);
        ResultSet result = bind(statement, parameters).executeQuery()) {
      List<List<String>> rows = new ArrayList<>();
      int width = result.getMetaData().getColumnCount();
      while (result.next()) {
        List<String> row = new ArrayList<>(width);
        for (int column = 1; column <= width; column++) {
          row.add(result.getString(column));
        }
        rows.add(row);
      }
      return rows;
    }
  }

  @Override
  public long update(String sql, List<String> parameters) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      return bind(statement, parameters).executeUpdate();
    }
  }

  private static PreparedStatement bind(PreparedStatement statement, List<String> parameters)
      throws SQLException {
    for (int i = 0; i < parameters.size(); i++) {
      statement.setString(i + 1, parameters.get(i));
    }
    return statement;
  }
}
