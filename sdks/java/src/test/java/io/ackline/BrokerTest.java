package io.ackline;

import static io.ackline.ClientFixture.LONG;
import static io.ackline.ClientFixture.numbers;
import static io.ackline.ClientFixture.texts;
import static io.ackline.EveryStoreFixture.finish;
import static io.ackline.EveryStoreFixture.untilEmpty;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;

/** Kafka and SQS: a few tests of what is particular to Java. The parity scenarios hold the rest. */
@ParameterizedClass(allowZeroInvocations = true)
@MethodSource("io.ackline.Servers#brokers")
class BrokerTest {
  /** Exits at once after ending a branch, without closing. */
  static final class Hasty {
    public static void main(String[] args) {
      Client client = Ackline.connect(args[0]);
      client.subscribe(args[1], args[1]);
      Ack.of(client.leaseTopic(args[1], args[1], 1, LONG, LONG).get(0)).done();
      System.exit(0);
    }
  }

  /** Of a topic and its subscription. A broker is shared, so it is new for each test. */
  private final String name = "java-" + UUID.randomUUID();

  private final List<String> handled = new CopyOnWriteArrayList<>();

  @Parameter String url;
  @AutoClose final Logged logged = new Logged();
  @AutoClose Client client;

  @BeforeEach
  void subscribe() {
    client = Ackline.connect(url);
    client.createTopic(name);
    client.subscribe(name, name);
  }

  @AfterEach
  void deleteTopic() {
    client.deleteTopic(name);
  }

  @Test
  void anExceptionIsRetriedAndARejectIsADeadLetter() throws InterruptedException {
    client.publishBatch(name, "good", "flaky", "bad");
    Handler<Message> handler =
        message -> {
          if (message.text().equals("bad")) {
            throw new Reject("malformed");
          } else if (message.text().equals("flaky") && message.attempt() == 1) {
            throw new IllegalStateException("once");
          }
          handled.add(message.text());
        };

    finish(client.consume(name, name, handler, untilEmpty().build()));

    assertEquals(List.of("flaky", "good"), handled.stream().sorted().toList());
    List<DeadLetter> letters = client.deadLetters(name, name);
    assertEquals(List.of("bad"), texts(letters));
    assertEquals(Optional.of("malformed"), letters.get(0).reason());
  }

  @Test
  void handlersRunTogetherOnOnePartition() throws InterruptedException {
    client.publishBatch(name, numbers(8).stream().map(Outgoing::of).toList());
    CountDownLatch full = new CountDownLatch(8);
    Handler<Message> handler =
        message -> {
          full.countDown();
          full.await();
        };

    Consumer consumer = client.consume(name, name, handler, untilEmpty().concurrency(8).build());

    finish(consumer);
    assertEquals(8, consumer.stop().acked());
  }

  @Test
  void aPipelineReadsStreamsIntoBatches() throws InterruptedException {
    client.publishBatch(name, "0,1,2", "3,4,5,6");

    finish(
        client
            .pipeline(name, name, untilEmpty().build())
            .flatMap(message -> Arrays.stream(message.text().split(",")))
            .batch(2)
            .sink(batch -> handled.addAll(batch)));

    assertEquals(numbers(7), handled.stream().sorted().toList());
    assertEquals(0, client.stats(name, name).lag());
  }

  @Test
  void aCancelledWaitStrandsNoLaterMessage() {
    assertTrue(client.async().leaseTopic(name, name, 1, LONG.multipliedBy(9), LONG).cancel(true));

    client.publish(name, "a");

    assertEquals(List.of("a"), texts(client.leaseTopic(name, name, 1, LONG, LONG)));
  }

  @Test
  void theEndOfTheJvmDoesNotOvertakeAnAck(@TempDir Path folder) throws Exception {
    client.publish(name, "a");

    try (Jvm hasty = Jvm.start(folder, Hasty.class, url, name)) {
      hasty.finish(0);
    }

    assertEquals(0, client.stats(name, name).lag());
  }
}
