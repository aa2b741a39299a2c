package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ThreadTest extends ClientFixture {
  @Test
  void threadsThatShareAClientGetEachMessageOnce() {
    publishNumbers(2000);
    Supplier<List<String>> drain =
        () -> {
          List<String> seen = new ArrayList<>();
          for (List<Message> batch; !(batch = client.leaseTopic(T, S, 7, LONG)).isEmpty(); ) {
            seen.addAll(texts(batch));
            assertFalse(client.ackMessages(batch).contains(false));
          }
          return seen;
        };

    List<CompletableFuture<List<String>>> workers =
        Stream.generate(() -> inBackground(drain)).limit(8).toList();

    List<String> all = workers.stream().flatMap(worker -> worker.join().stream()).sorted().toList();
    assertEquals(numbers(2000).stream().sorted().toList(), all);
    assertEquals(0, stats().lag());
  }

  @Test
  void anInterruptEndsAWaitingLease() throws InterruptedException {
    CompletableFuture<Boolean> stillInterrupted = new CompletableFuture<>();
    Thread waiter =
        new Thread(
            () -> {
              try {
                client.leaseTopic(T, S, 1, LONG, Duration.ofHours(1));
              } catch (CancellationException expected) {
                stillInterrupted.complete(Thread.currentThread().isInterrupted());
              }
            });
    waiter.start();
    await(
        "the thread is in the core",
        () ->
            Arrays.stream(waiter.getStackTrace())
                .anyMatch(frame -> frame.getClassName().equals(Native.class.getName())));

    waiter.interrupt();
    waiter.join();

    assertTrue(stillInterrupted.getNow(false));
    client.publish(T, "a");
    assertEquals(1, leaseOne().attempt());
  }

  @Test
  void anInterruptedThreadCanStillSettle() {
    publishNumbers(2);
    Message message = leaseOne();

    Thread.currentThread().interrupt();
    try {
      assertThrows(CancellationException.class, this::leaseOne);
      assertTrue(message.ack());
    } finally {
      assertTrue(Thread.interrupted());
    }
    assertEquals(1, stats().ready());
  }

  @Test
  void closingInTheMiddleOfCallsLosesNoConfirmedPublish() {
    AtomicInteger confirmed = new AtomicInteger();
    for (int round = 0; round < 10; round++) {
      Client shared = Ackline.connect(url);
      int before = confirmed.get();
      Supplier<Void> publishForever =
          () -> {
            while (true) {
              shared.publish(T, "a");
              confirmed.incrementAndGet();
            }
          };
      List<CompletableFuture<Void>> publishers =
          Stream.generate(() -> inBackground(publishForever)).limit(4).toList();
      await("some are published", () -> confirmed.get() > before + 10);

      CompletableFuture<Void> alsoClosing = shared.async().close();
      shared.close();
      System.gc();

      alsoClosing.join();
      publishers.forEach(ended -> assertInstanceOf(ClosedException.class, failureOf(ended)));
    }
    assertEquals(confirmed.get(), stats().lag());
  }

  @Test
  void aMessageKeepsItsClientAlive() {
    client.publish(T, "a");
    Client other = Ackline.connect(url);
    WeakReference<Client> watch = new WeakReference<>(other);
    Message message = other.leaseTopic(T, S).get(0);
    other = null;

    System.gc();
    assertTrue(message.ack());

    message = null;
    await(
        "the client is collected",
        () -> {
          System.gc();
          return watch.get() == null;
        });
  }
}
