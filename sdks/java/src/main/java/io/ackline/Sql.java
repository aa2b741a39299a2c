package io.ackline;

import java.util.List;
import java.util.Map;

/** One statement that the core wants run on the application's database. */
record Sql(String text, List<String> parameters, boolean isQuery) {
  static Sql read(Object json) {
    Map<?, ?> fields = (Map<?, ?>) json;
    List<String> parameters =
        ((List<?>) fields.get("params")).stream().map(String.class::cast).toList();
    return new Sql((String) fields.get("sql"), parameters, (Boolean) fields.get("is_query"));
  }

  /** Returns the answer, as {@link Json#write} takes it. */
  <E extends Exception> Object runOn(SqlAdapter<E> adapter) throws E {
    Object answer = isQuery ? adapter.query(text, parameters) : adapter.update(text, parameters);
    if (answer instanceof Long count ? count >= 0 : isRows(answer)) {
      return answer;
    }
    throw new InvalidArgumentException(
        "the database's adapter must return rows of text, or a count of changed rows", false);
  }

  private static boolean isRows(Object answer) {
    return answer instanceof List<?> rows && rows.stream().allMatch(Sql::isRow);
  }

  private static boolean isRow(Object row) {
    return row instanceof List<?> columns && columns.stream().allMatch(String.class::isInstance);
  }
}
