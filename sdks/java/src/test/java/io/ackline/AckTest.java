package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;
import java.util.logging.Level;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class AckTest extends ClientFixture {
  private final List<Boolean> completions = new CopyOnWriteArrayList<>();

  @Test
  void branchesThatEndOnManyThreadsCompleteOnce() {
    List<Ack> branches = new Ack(completions::add).fanout(2000);
    Supplier<Long> endAll = () -> branches.stream().filter(Ack::done).count();

    List<CompletableFuture<Long>> threads =
        Stream.generate(() -> inBackground(endAll)).limit(4).toList();

    assertEquals(2000, threads.stream().mapToLong(CompletableFuture::join).sum());
    assertEquals(List.of(true), completions);
  }

  @Test
  void aCallbackThatThrowsStopsNoOther() {
    RuntimeException error = new IllegalStateException();
    Ack throwing =
        new Ack(
            ok -> {
              throw error;
            });

    assertTrue(Ack.join(List.of(throwing, new Ack(completions::add))).fail("why"));

    assertEquals(List.of(false), completions);
    assertTrue(logged.records.stream().anyMatch(record -> record.getThrown() == error));
  }

  @Test
  void misuseIsAnErrorAndCompletesNothing() {
    Ack first = new Ack(completions::add);
    Ack second = first.branch();
    assertThrows(InvalidArgumentException.class, () -> first.fanout(-1));
    assertThrows(InvalidArgumentException.class, () -> Ack.join(List.of(first, first)));
    assertTrue(first.skip());
    assertThrows(InvalidArgumentException.class, () -> first.fanout(2));
    assertEquals(List.of(), completions);

    assertEquals(List.of(), second.fanout(0));
    assertEquals(List.of(true), completions);
  }

  @Test
  void aLostBranchFailsWithAWarning() {
    publishNumbers(1);
    Ack.join(List.of(Ack.of(leaseOne()), new Ack(completions::add)))
        .fanout(3)
        .subList(0, 2)
        .forEach(Ack::done);

    await(
        "it is collected",
        () -> {
          System.gc();
          return !completions.isEmpty();
        });

    assertEquals(List.of(false), completions);
    assertEquals(2, client.leaseTopic(T, S, 1, LONG, Duration.ofSeconds(30)).get(0).attempt());
    await(
        "the core's warning is logged",
        () ->
            logged.records.stream()
                .anyMatch(
                    record ->
                        record.getLevel() == Level.WARNING && record.getMessage().contains("Ack")));
  }
}
