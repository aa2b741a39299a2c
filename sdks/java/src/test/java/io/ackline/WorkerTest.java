package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import org.junit.jupiter.api.Test;

/** The threads that run handlers, which start when there is work and exit when there is none. */
class WorkerTest extends ClientFixture {
  @Test
  void idleThreadsExitAndOthersStartForLaterWork() {
    int concurrency = 24;
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    CyclicBarrier allAtOnce = new CyclicBarrier(concurrency);
    Handler<Message> handler =
        message -> {
          threads.add(Thread.currentThread());
          allAtOnce.await();
        };
    Consumer consumer =
        client.consume(T, S, handler, ConsumeOptions.builder().concurrency(concurrency).build());

    publishNumbers(concurrency);
    await("the first are acked", () -> consumer.stats().acked() == concurrency);
    await("idle threads exit", () -> threads.stream().filter(Thread::isAlive).count() <= 16);
    publishNumbers(concurrency);
    await("the rest are acked", () -> consumer.stats().acked() == 2 * concurrency);

    assertEquals(0, consumer.stop().unconfirmed());
    await("every thread exits", () -> threads.stream().noneMatch(Thread::isAlive));
  }

  @Test
  void aHandlersThreadIsADaemonWithTheClassLoaderAndPriorityOfTheConsumersStarter() {
    ClassLoader loader = new ClassLoader() {};
    InheritableThreadLocal<String> local = new InheritableThreadLocal<>();
    CompletableFuture<Thread> thread = new CompletableFuture<>();
    CompletableFuture<String> inherited = new CompletableFuture<>();
    Handler<Message> handler =
        message -> {
          thread.complete(Thread.currentThread());
          inherited.complete(local.get());
        };
    inBackground(
            () -> {
              Thread.currentThread().setContextClassLoader(loader);
              Thread.currentThread().setPriority(Thread.MIN_PRIORITY);
              local.set("the starter's");
              return client.consume(T, S, handler);
            })
        .join();

    publishNumbers(1);

    assertSame(loader, thread.join().getContextClassLoader());
    assertEquals(Thread.MIN_PRIORITY, thread.join().getPriority());
    assertTrue(thread.join().isDaemon());
    assertNull(inherited.join());
  }

  /** The worker's loop cannot make a reason of it, and dies. */
  private static final class Unprintable extends RuntimeException {
    private static final long serialVersionUID = 1;

    @Override
    public String toString() {
      throw new IllegalStateException("no text");
    }
  }

  @Test
  void aWorkerThatDiesMakesJoinFail() {
    publishNumbers(1);
    Consumer consumer =
        client.consume(
            T,
            S,
            message -> {
              throw new Unprintable();
            });

    String text = assertThrows(InternalException.class, consumer::join).getMessage();

    assertTrue(text.contains("no text"), text);
    assertEquals(1, stats().lag());
  }
}
