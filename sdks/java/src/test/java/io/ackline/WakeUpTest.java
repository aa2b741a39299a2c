package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** With the core's periodic look turned off, only the wake-up under test ends each wait. */
class WakeUpTest extends EveryStoreFixture {
  private static final Duration HOUR = Duration.ofHours(1);

  @BeforeAll
  static void thePeriodicLookIsOff() {
    assertEquals("1", System.getenv("ACKLINE_TEST_NO_RECHECK"), "pom.xml sets this");
  }

  @Test
  void anotherClientsPublishWakesLeasesAndAConsumer() throws Exception {
    client.subscribe(T, "blocking");
    client.subscribe(T, "consumed");
    CompletableFuture<List<Message>> lease = client.async().leaseTopic(T, S, 1, HOUR, HOUR);
    CompletableFuture<List<Message>> blocking =
        inBackground(() -> client.leaseTopic(T, "blocking", 1, HOUR, HOUR));
    CompletableFuture<Message> handled = new CompletableFuture<>();
    client.consume(T, "consumed", handled::complete);
    letThemStartToWait();
    if (server.startsWith("postgres")) {
      // A new listener wakes its leases by itself for over a second.
      Thread.sleep(2000);
    }

    try (Client other = Ackline.connect(url)) {
      other.publish(T, "a");
    }

    assertEquals("a", woken(handled).text());
    assertEquals(List.of("a"), texts(woken(lease)));
    assertEquals(List.of("a"), texts(woken(blocking)));
  }

  @Test
  void closingEndsTheWaitOfLeasesAConsumerAndAnIterator() throws Exception {
    CompletableFuture<?> lease = client.async().leaseTopic(T, S, 1, HOUR, HOUR);
    CompletableFuture<?> blocking = inBackground(() -> client.leaseTopic(T, S, 1, HOUR, HOUR));
    Consumer consumer = client.consume(T, S, message -> {});
    CompletableFuture<Boolean> hasNext = inBackground(client.messages(T, S).iterator()::hasNext);
    letThemStartToWait();

    woken(client.async().close());

    assertInstanceOf(ClosedException.class, failureOf(lease));
    assertInstanceOf(ClosedException.class, failureOf(blocking));
    assertTrue(consumer.join(Duration.ZERO));
    assertFalse(woken(hasNext));
  }

  @Test
  void cancellingEndsTheWaitInTheCoreToo() throws Exception {
    CompletableFuture<?> lease = client.async().leaseTopic(T, S, 1, HOUR, HOUR);
    letThemStartToWait();

    lease.cancel(false);

    woken(Events.cancelledLeases(client));
  }

  /** Lets a lease find nothing first. Otherwise it would need no wake-up. */
  private static void letThemStartToWait() throws InterruptedException {
    Thread.sleep(100);
  }

  /** Waits less than the 20 s after which a consumer starts a new lease anyway. */
  private static <V> V woken(CompletableFuture<V> future) throws Exception {
    return future.get(15, TimeUnit.SECONDS);
  }
}
