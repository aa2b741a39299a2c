package io.ackline;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.LogRecord;
import java.util.logging.Logger;

/** Collects what Ackline logs, and keeps it out of the test's output. */
final class Logged extends java.util.logging.Handler {
  private static final Logger LOGGER = Logger.getLogger("io.ackline");

  final List<LogRecord> records = new CopyOnWriteArrayList<>();

  Logged() {
    LOGGER.setUseParentHandlers(false);
    LOGGER.addHandler(this);
  }

  @Override
  public void publish(LogRecord record) {
    records.add(record);
  }

  @Override
  public void flush() {}

  @Override
  public void close() {
    LOGGER.removeHandler(this);
    LOGGER.setUseParentHandlers(true);
  }
}
