package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** How consumers meet signals, interrupts and closing. None of it depends on the back end. */
class LifecycleTest extends ClientFixture {
  /** Its handler waits for a line on standard input. */
  static final class Service {
    public static void main(String[] args) throws InterruptedException {
      Thread main = Thread.currentThread();
      Handler<Message> handler =
          message -> {
            await("run() waits", () -> isInCore(main));
            System.out.println("handling");
            System.in.read();
          };
      try (Client client = Ackline.connect(args[0])) {
        Consumer consumer = client.consume(T, S, handler);
        System.out.println(consumer.run());
      }
      Thread.sleep(Long.parseLong(args[1]));
    }

    private static boolean isInCore(Thread thread) {
      return Arrays.stream(thread.getStackTrace())
          .anyMatch(frame -> frame.isNativeMethod() && frame.getMethodName().equals("join"));
    }
  }

  @Test
  void theFirstSignalDrainsAndTheFormerHandlerReturns() throws Exception {
    publishNumbers(1);
    try (Jvm service = Jvm.start(folder, Service.class, url, "600000")) {
      service.awaitOutput("handling");

      terminate(service);
      assertFalse(service.process.waitFor(300, TimeUnit.MILLISECONDS));
      service.process.getOutputStream().close();

      service.awaitOutput("acked=1");
      terminate(service);
      service.finish(143);
    }
    assertEquals(0, stats().lag());
  }

  @Test
  void theSecondSignalGivesUp() throws Exception {
    publishNumbers(1);
    try (Jvm service = Jvm.start(folder, Service.class, url, "0")) {
      service.awaitOutput("handling");

      terminate(service);
      assertFalse(service.process.waitFor(500, TimeUnit.MILLISECONDS));
      terminate(service);

      // Well within the 30 s that the first signal allows.
      assertTrue(service.process.waitFor(20, TimeUnit.SECONDS));
      assertTrue(
          service.finish(0).contains("acked=0, released=0, unconfirmed=1"), service.output());
    }
    assertEquals(1, stats().lag());
  }

  @Test
  void withoutTheSignalModuleAShutdownHookDrains() throws Exception {
    publishNumbers(1);
    List<String> command =
        Jvm.command(Service.class.getName(), "--limit-modules", "java.base,java.logging");
    command.addAll(List.of(url, "600000"));
    try (Jvm service = new Jvm(folder, command)) {
      service.awaitOutput("handling");

      terminate(service);
      assertFalse(service.process.waitFor(300, TimeUnit.MILLISECONDS));
      service.process.getOutputStream().close();

      assertTrue(service.finish(143).contains("--add-modules jdk.unsupported"), service.output());
    }
    assertEquals(0, stats().lag());
  }

  @Test
  void anInterruptEndsJoinButDrainsRun() throws InterruptedException {
    Consumer consumer = client.consume(T, S, message -> {});

    Thread.currentThread().interrupt();
    assertThrows(InterruptedException.class, consumer::join);
    assertFalse(consumer.join(Duration.ZERO));

    Thread.currentThread().interrupt();
    assertEquals(0, consumer.run().acked());
    assertTrue(Thread.interrupted());
    assertTrue(consumer.join(Duration.ZERO));
  }

  @Test
  void anInterruptOrACloseEndsAWaitingIterator() {
    Messages messages = client.messages(T, S);
    Thread.currentThread().interrupt();
    assertThrows(CancellationException.class, messages.iterator()::hasNext);
    assertTrue(Thread.interrupted());

    CompletableFuture<Boolean> waiting = inBackground(messages.iterator()::hasNext);
    messages.close();
    assertFalse(waiting.join());
  }

  @Test
  void aHandlerMayStopItsOwnConsumer() throws InterruptedException {
    CompletableFuture<Consumer> consumer = new CompletableFuture<>();
    consumer.complete(client.consume(T, S, message -> consumer.join().stop(Duration.ofHours(1))));
    publishNumbers(5);

    consumer.join().join();

    assertEquals(4, stats().ready());
    assertEquals(4, stats().lag());
  }

  @Test
  void aHandlerThatClosesItsOwnClientEndsItsConsumerAndLosesNothing() {
    publishNumbers(5);
    Consumer consumer = client.consume(T, S, message -> client.close());

    // Less than the 30 s for which a close would wait for the handler that called it.
    assertThrows(ClosedException.class, () -> consumer.join(Duration.ofSeconds(25)));
    client = Ackline.connect(url);
    assertEquals(5, stats().lag());
  }

  @Test
  void aHandlerMayAwaitItsOwnClientsCloseAndIsAcked() throws InterruptedException {
    publishNumbers(5);
    Consumer consumer = client.consume(T, S, message -> client.async().close().join());

    consumer.join();
    client.close();

    client = Ackline.connect(url);
    assertEquals(4, stats().ready());
    assertEquals(4, stats().lag());
  }

  @Test
  void oneHandlersInterruptDoesNotReachTheNext() throws InterruptedException {
    publishNumbers(2);
    List<Boolean> flags = new CopyOnWriteArrayList<>();
    Handler<Message> handler =
        message -> {
          flags.add(Thread.currentThread().isInterrupted());
          Thread.currentThread().interrupt();
        };

    client.consume(T, S, handler, ConsumeOptions.builder().exitOnEmpty(true).build()).join();

    assertEquals(List.of(false, false), flags);
  }

  @Test
  void aConsumerThatNobodyKeepsGoesOnUntilItsClientCloses() {
    List<Thread> workers = new CopyOnWriteArrayList<>();
    client.consume(T, S, message -> workers.add(Thread.currentThread()));
    System.gc();
    publishNumbers(1);
    await("it is handled", () -> workers.size() == 1);

    client.close();

    await("its thread ends", () -> !workers.get(0).isAlive());
    client = Ackline.connect(url);
    assertEquals(0, stats().lag());
  }

  @Test
  void whatEndsAConsumerIsThrown() {
    assertThrows(NotFoundException.class, () -> client.consume(T, "nobody", message -> {}));
    Consumer consumer = client.consume(T, S, message -> {});
    Messages messages = client.messages(T, S);

    client.unsubscribe(T, S);

    assertThrows(NotFoundException.class, consumer::join);
    assertThrows(NotFoundException.class, messages.iterator()::hasNext);
  }

  @Test
  void anOptionThatDoesNotApplyIsRefused() {
    ConsumeOptions onError = ConsumeOptions.builder().onError((error, input) -> {}).build();
    ConsumeOptions concurrent = ConsumeOptions.builder().concurrency(2).build();

    assertThrows(InvalidArgumentException.class, () -> client.messages(T, S, onError));
    assertThrows(InvalidArgumentException.class, () -> client.messages(T, S, concurrent));
    assertThrows(
        InvalidArgumentException.class, () -> client.pipeline(T, S, concurrent).sink(m -> {}));
  }

  /** Sends SIGTERM. {@link Process#destroy} would also close standard input. */
  private static void terminate(Jvm jvm) {
    assertTrue(jvm.process.toHandle().destroy());
  }
}
