package io.ackline;

import java.util.List;

/**
 * Runs Ackline's statements through a database library. As a call's {@code tx}, it stands for an
 * open transaction, which it must never end. As an outbox, it commits each statement by itself, and
 * is called from a thread of the client's own.
 *
 * <p>Every parameter and every column is text, and none is null.
 *
 * @param <E> what the library throws, and so what a call with this adapter throws
 */
public interface SqlAdapter<E extends Exception> {
  /** The kind of a database. */
  enum Dialect {
    /** PostgreSQL. */
    POSTGRES,
    /** SQLite 3.25 or later. */
    SQLITE,
    /** MySQL 8 or MariaDB 10.2, or later. */
    MYSQL
  }

  /** Which kind of database it is. A call asks before it runs any statement. */
  Dialect dialect() throws E;

  /** How the library marks parameters: {@code ?}, {@code $1}, {@code %s} or {@code :p1}. */
  default String placeholders() {
    return "?";
  }

  /** Runs a query, and returns each row's columns in order. */
  List<List<String>> query(String sql, List<String> parameters) throws E;

  /** Runs any other statement, and returns how many rows it changed. */
  long update(String sql, List<String> parameters) throws E;
}
