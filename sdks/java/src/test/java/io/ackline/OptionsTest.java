package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ForkJoinPool;
import org.junit.jupiter.api.Test;

/** The builders and values of flow control, schedules and searches. */
class OptionsTest extends ClientFixture {
  private static final ScheduleOptions HOURLY =
      ScheduleOptions.builder().every(Duration.ofHours(1)).build();

  @Test
  void aRateComesBackEqual() {
    Rate rate = Rate.of(600, Duration.ofMillis(1500), 3);
    client.subscribe(T, S, SubscribeOptions.builder().rate(rate).tenantRate(Rate.of(5)).build());

    SubscriptionInfo info = client.listSubscriptions(T).get(0);
    assertEquals(Optional.of(rate), info.rate());
    assertEquals(rate.hashCode(), info.rate().orElseThrow().hashCode());
    assertEquals(Optional.of(Rate.of(5, Duration.ofSeconds(1), 1)), info.tenantRate());
    assertNotEquals(rate, Rate.of(600, Duration.ofMillis(1500)));
  }

  @Test
  void filtersAddUpAndBuiltOptionsStayAsTheyWere() {
    SubscribeOptions.Builder builder =
        SubscribeOptions.builder().where("type", "a*", "b").where(Map.of("region", Set.of("eu")));
    SubscribeOptions options = builder.build();
    builder.where("later", "x");

    client.subscribe("events", S, options);

    Map<String, List<String>> where = client.listSubscriptions("events").get(0).where();
    assertEquals(Map.of("type", List.of("a*", "b"), "region", List.of("eu")), where);
    assertThrows(UnsupportedOperationException.class, where::clear);
  }

  @Test
  void aBrowseBuilderKeepsItsFiltersFromPageToPage() {
    for (String text : numbers(6)) {
      String tenant = Integer.parseInt(text) % 2 == 0 ? "even" : "odd";
      client.publish(T, Outgoing.builder(text).key("k").tenant(tenant).build());
    }
    BrowseOptions.Builder builder = BrowseOptions.builder().tenant("odd").key("k").limit(2);

    Page first = client.browse(T, builder.build());
    Page second =
        client.async().browse(T, builder.start(first.next().orElseThrow()).build()).join();

    assertEquals(List.of("1", "3"), texts(first.messages()));
    assertEquals(List.of("5"), texts(second.messages()));
  }

  @Test
  void oneBatchMixesPlainItemsWithOthers() {
    Instant later = Instant.parse("2100-01-01T00:00:00Z");
    client.publishBatch(
        T,
        List.of(
            Outgoing.of("a"),
            Outgoing.builder("b").priority(-4).build(),
            Outgoing.builder("c").tenant("é").at(later).build()));

    List<PendingMessage> all = client.peek(T, S);
    assertEquals(List.of("", "", "é"), all.stream().map(Message::tenant).toList());
    assertEquals(List.of(0, -4, 0), all.stream().map(Message::priority).toList());
    assertEquals(PendingState.DELAYED, all.get(2).state());
    assertEquals(Optional.empty(), all.get(2).scheduledAt());
  }

  /** An overload of {@code release} would keep this from compiling. */
  @Test
  void releaseCanBeSubmittedAsAMethodReference() throws Exception {
    publishNumbers(1);

    assertTrue(ForkJoinPool.commonPool().submit(leaseOne()::release).get());
    assertTrue(leaseOne().releaseAfter(LONG));
    assertEquals(1, stats().delayed());
  }

  @Test
  void aScheduleTakesAZoneId() {
    ScheduleOptions.Builder nightly = ScheduleOptions.builder().cron("30 2 * * *");
    client.schedule(T, "a", "text", nightly.tz(ZoneId.of("Europe/Berlin")).build());
    client.schedule(T, "b", new byte[] {-1}, nightly.tz(ZoneOffset.UTC).build());

    assertEquals(
        List.of("Europe/Berlin", "UTC"),
        client.listSchedules(T).stream().map(ScheduleInfo::tz).toList());
  }

  @Test
  void anItemThatCannotBeScheduledFailsTheFuture() {
    for (Outgoing.Builder item :
        List.of(
            Outgoing.builder("a").delay(LONG),
            Outgoing.builder("a").at(Instant.EPOCH),
            Outgoing.builder("a").dedupId("once"),
            Outgoing.builder("\ud800"))) {
      CompletableFuture<Void> future = client.async().schedule(T, "job", item.build(), HOURLY);
      assertInstanceOf(InvalidArgumentException.class, failureOf(future));
    }
    assertEquals(List.of(), client.listSchedules(T));
  }
}
