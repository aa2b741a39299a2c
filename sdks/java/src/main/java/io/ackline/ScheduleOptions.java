package io.ackline;

import java.time.Duration;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.Objects;
import java.util.function.Supplier;

/** When a schedule publishes. It needs either {@code cron} or {@code every}. */
public final class ScheduleOptions extends Options {
  private ScheduleOptions(Builder builder) {
    super(builder);
  }

  /** Starts with nothing set. */
  public static Builder builder() {
    return new Builder();
  }

  Call<Void> call(String topic, String name, Outgoing item) {
    Supplier<?> message = Objects.requireNonNull(item, "item")::toScheduled;
    return AdminCall.of("schedule", topic)
        .with("name", name)
        .with("message", message)
        .with(fields)
        .nothing();
  }

  /** Builds {@link ScheduleOptions}. */
  public static final class Builder extends Draft<Builder> {
    private Builder() {}

    /** Five fields: minute, hour, day of month, month and day of week. */
    public Builder cron(String cron) {
      return set("cron", cron);
    }

    /** An interval of at least 100 ms. The first message comes one interval from now. */
    public Builder every(Duration every) {
      return set("every", every);
    }

    /** The zone that {@link #cron} is read in, such as {@code Europe/Berlin}. UTC by default. */
    public Builder tz(String tz) {
      return set("tz", tz);
    }

    /** Like {@link #tz(String)}. It must be UTC or a region, and no other fixed offset. */
    public Builder tz(ZoneId tz) {
      return tz(tz.equals(ZoneOffset.UTC) ? "UTC" : tz.getId());
    }

    /** {@link Missed#ONCE} by default. */
    public Builder missed(Missed missed) {
      return set("missed", missed);
    }

    /** The options. */
    public ScheduleOptions build() {
      return new ScheduleOptions(this);
    }
  }
}
