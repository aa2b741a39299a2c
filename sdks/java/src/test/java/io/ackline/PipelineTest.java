package io.ackline;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** What is particular to Java's pipelines. The parity scenarios cover how records flow. */
class PipelineTest extends EveryStoreFixture {
  private final List<Object> written = new CopyOnWriteArrayList<>();

  @Test
  void typesFlowThroughEveryStage() throws InterruptedException {
    client.publishBatch(T, "1,2,3", "4,5,6");

    finish(
        source()
            .flatMap(message -> Arrays.stream(message.text().split(",")))
            .map(Integer::parseInt, 2)
            .filter(number -> number % 2 == 0)
            .branch(each -> each.map(number -> number * 10), each -> each.map(number -> -number))
            .batch(4)
            .map(batch -> batch.stream().mapToInt(Integer::intValue).sum())
            .batch()
            .sink(sums -> written.addAll(sums)));

    assertEquals(108, written.stream().mapToInt(Integer.class::cast).sum());
    assertEquals(0, stats().lag());
  }

  @Test
  void aStreamIsReadLazilyAndClosed() throws InterruptedException {
    publishNumbers(1);
    CountDownLatch firstWritten = new CountDownLatch(1);
    CountDownLatch closed = new CountDownLatch(1);
    Consumer consumer =
        source()
            .flatMap(message -> Stream.iterate(0, n -> n + 1).onClose(closed::countDown))
            .sink(number -> firstWritten.countDown());
    firstWritten.await();

    assertEquals(0, consumer.stop(Duration.ZERO).acked());

    closed.await();
    assertEquals(1, stats().lag());
  }

  @Test
  void aStreamThatBreaksOffIsClosedAndFailsItsSource() throws InterruptedException {
    limitAttempts(1);
    publishNumbers(1);
    AtomicInteger closes = new AtomicInteger();

    finish(
        source()
            .flatMap(
                message ->
                    Stream.of("1", "x").map(Integer::parseInt).onClose(closes::incrementAndGet))
            .sink(written::add));

    assertEquals(1, closes.get());
    assertTrue(client.deadLetters(T, S).get(0).reason().orElseThrow().contains("NumberFormat"));
  }

  @Test
  void aRecordMayBeNullAndTheLastStageMayOnlyTransform() throws InterruptedException {
    publishNumbers(2);

    finish(source().map(message -> null).map(written::add).start());

    assertEquals(Arrays.asList(null, null), written);
    assertEquals(0, stats().lag());
  }

  @Test
  void branchesMayWriteAndPublish() throws InterruptedException {
    client.subscribe("copies", S);
    client.publish(T, Outgoing.builder("a").key("k").header("h", "v").build());

    finish(
        source()
            .branch(
                each -> each.map(Message::text).thenSink(written::add),
                each -> each.thenPublishTo("copies"))
            .start());

    Message copy = client.leaseTopic("copies", S).get(0);
    assertEquals(List.of("a"), written);
    assertEquals(
        List.of("a", "k", "v"),
        List.of(copy.text(), copy.key().orElseThrow(), copy.headers().get("h")));
    assertThrows(
        IllegalStateException.class,
        () ->
            source()
                .branch(
                    each -> {
                      each.sink(written::add);
                      return each;
                    }));
  }

  @Test
  void aRecordThatCannotBePublishedFailsOnlyItsSource() throws InterruptedException {
    limitAttempts(1);
    client.subscribe("out", S);
    List<Object> records =
        List.of(
            "text",
            "bytes".getBytes(UTF_8),
            Outgoing.of("item"),
            7,
            "\ud83e",
            Outgoing.builder("early").delay(Duration.ofSeconds(-1)).build());
    publishNumbers(records.size());

    finish(source().map(message -> records.get((int) message.offset())).publishTo("out"));

    assertEquals(Set.of("text", "bytes", "item"), Set.copyOf(texts(client.leaseTopic("out", S))));
    assertEquals(Set.of("3", "4", "5"), Set.copyOf(texts(client.deadLetters(T, S))));
  }

  @Test
  void writtenRecordsAreForgottenWhileItRuns() {
    List<WeakReference<Object>> watches = new CopyOnWriteArrayList<>();
    publishNumbers(100);
    try (Consumer consumer =
        client
            .pipeline(T, S)
            .map(message -> new Object())
            .sink(record -> watches.add(new WeakReference<>(record)))) {
      await("all are acked", () -> stats().lag() == 0);

      await(
          "all are collected",
          () -> {
            System.gc();
            return watches.stream().allMatch(watch -> watch.get() == null);
          });
      assertEquals(100, consumer.stop().acked());
    }
  }

  private Pipeline<Message> source() {
    return client.pipeline(T, S, untilEmpty().build());
  }
}
