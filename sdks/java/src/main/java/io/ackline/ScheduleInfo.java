package io.ackline;

import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.Optional;

/** A schedule and its settings. */
public final class ScheduleInfo extends Report {
  ScheduleInfo(Map<?, ?> fields) {
    super(fields);
  }

  /** Its name within its topic. */
  public String name() {
    return text("name");
  }

  /** Its cron line, unless it has an interval. */
  public Optional<String> cron() {
    return optional("cron", String.class);
  }

  /** Its interval, unless it has a cron line. */
  public Optional<Duration> every() {
    return duration("every");
  }

  /** The zone that the cron line is read in. */
  public String tz() {
    return text("tz");
  }

  /** What it publishes after a gap. */
  public Missed missed() {
    return constant("missed", Missed.class).orElseThrow();
  }

  /** Its messages' key. */
  public Optional<String> key() {
    return optional("key", String.class);
  }

  /** Their headers. */
  public Map<String, String> headers() {
    return map("headers", String.class::cast);
  }

  /** Their tenant, or empty text. */
  public String tenant() {
    return text("tenant");
  }

  /** Their priority. */
  public int priority() {
    return narrow(whole("priority"));
  }

  /** The due time of the last message that it published. */
  public Optional<Instant> lastAt() {
    return time("last_at");
  }

  /** Its next due time. It is in the past while nobody leases on the topic. */
  public Optional<Instant> nextAt() {
    return time("next_at");
  }
}
