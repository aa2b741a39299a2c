package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class CompletionsTest extends ClientFixture {
  private final Set<Thread> threads = ConcurrentHashMap.newKeySet();

  @Test
  void slowContinuationsGetMoreThreadsUpToTheLimit() throws InterruptedException {
    Completions completions = new Completions(6);
    CountDownLatch finished = new CountDownLatch(60);
    for (int i = 0; i < 60; i++) {
      completions.execute(
          () -> {
            threads.add(Thread.currentThread());
            LockSupport.parkNanos(50_000_000);
            finished.countDown();
          });
    }

    finished.await();

    assertEquals(6, threads.size());
  }

  @Test
  void aFullPoolOfContinuationsThatWaitForALaterOneIsNoDeadlock() {
    Completions completions = new Completions(6);
    CompletableFuture<Void> later = new CompletableFuture<>();
    for (int i = 0; i < 6; i++) {
      completions.execute(later::join);
    }

    completions.execute(() -> later.complete(null));

    later.join();
    await(
        "there is a warning",
        () -> logged.records.stream().anyMatch(r -> r.getMessage().contains("thenApplyAsync")));
  }

  @Test
  void continuationsThatWaitForCallsOfTheirOwnNeedNoThreadEach() {
    Runnable waitForACall =
        () -> {
          threads.add(Thread.currentThread());
          client.async().capabilities().join();
        };
    CompletableFuture<Void> backlog = new CompletableFuture<>();
    Completions completions = Completions.forCaller();
    List<CompletableFuture<Void>> all =
        Stream.generate(() -> backlog.thenRunAsync(waitForACall, completions)).limit(500).toList();

    backlog.complete(null);

    all.forEach(CompletableFuture::join);
    assertTrue(threads.size() <= 64, threads.size() + " threads");
  }

  /** Leases more than its heap holds, among small calls. */
  static final class SmallHeap {
    public static void main(String[] args) {
      try (Client client = Ackline.connect(args[0])) {
        CompletableFuture<?> large = client.async().leaseTopic(T, S, 2, LONG.multipliedBy(9));
        do {
          Stream.generate(client.async()::capabilities)
              .limit(20)
              .toList()
              .forEach(CompletableFuture::join);
        } while (!large.isDone());
        String text = assertInstanceOf(InternalException.class, failureOf(large)).getMessage();
        assertTrue(text.contains("-Xmx"), text);
        await("the messages are given back", () -> client.stats(T, S).ready() == 2);
      }
    }
  }

  @Test
  void aResultThatDoesNotFitTheHeapFailsOnlyItsOwnCall() throws Exception {
    client.publishBatch(T, new byte[9 << 20], new byte[9 << 20]);
    List<String> command = Jvm.command(SmallHeap.class.getName(), "-Xmx16m");
    command.add(url);

    try (Jvm small = new Jvm(folder, command)) {
      small.finish(0);
    }

    assertEquals(0, client.pending(T, S).get(0).attempt());
  }

  /** Lists more dead letters than its heap holds, and then fewer. */
  static final class ManyLetters {
    public static void main(String[] args) {
      try (Client client = Ackline.connect(args[0])) {
        var failure = failureOf(client.async().deadLetters(T, S, 8000));
        String text = assertInstanceOf(InternalException.class, failure).getMessage();
        assertTrue(text.contains("-Xmx"), text);
        assertEquals(2, client.deadLetters(T, S, 2).size());
      }
    }
  }

  @Test
  void deadLettersThatDoNotFitTheHeapFailOnlyTheirOwnCall() throws Exception {
    client.publishBatch(
        T, Stream.generate(() -> new byte[3000]).limit(8000).toArray(byte[][]::new));
    client.leaseTopic(T, S, 8000).forEach(Message::reject);
    List<String> command = Jvm.command(ManyLetters.class.getName(), "-Xmx16m");
    command.add(url);

    try (Jvm small = new Jvm(folder, command)) {
      small.finish(0);
    }
  }
}
