package io.ackline;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MessageTest extends ClientFixture {
  private static final String AWKWARD = "🫖 \0 שלום \"quoted\" \\ \n\t\ufffd";

  @Test
  void everyFieldCrossesUnchanged() {
    Instant before = Instant.now().minusSeconds(1);
    Map<String, String> headers = Map.of(AWKWARD, AWKWARD, "empty", "");
    String id = client.publish(T, Outgoing.builder(AWKWARD).key(AWKWARD).headers(headers).build());

    Message message = leaseOne();

    assertEquals(List.of(id, T, S), List.of(message.id(), message.topic(), message.subscription()));
    assertEquals(Optional.of(AWKWARD), message.key());
    assertEquals(headers, message.headers());
    assertEquals(AWKWARD, message.text());
    assertArrayEquals(AWKWARD.getBytes(UTF_8), message.payload());
    assertEquals(0, message.offset());
    assertEquals(0, message.partition());
    assertEquals(1, message.attempt());
    assertTrue(message.publishedAt().isAfter(before));
    assertTrue(message.deadline().orElseThrow().isAfter(before.plus(LONG)));
    assertFalse(message.toString().contains("quoted"));
  }

  @Test
  void aPayloadThatIsNotTextFailsOnlyItsOwnDecoding() {
    byte[] everyByte = new byte[256];
    IntStream.range(0, 256).forEach(i -> everyByte[i] = (byte) i);
    client.publishBatch(T, everyByte, new byte[0]);

    List<Message> messages = client.leaseTopic(T, S);

    assertThrows(InvalidArgumentException.class, messages.get(0)::text);
    assertArrayEquals(everyByte, messages.get(0).payload());
    assertEquals(ByteBuffer.wrap(everyByte), messages.get(0).payloadBuffer());
    assertEquals("", messages.get(1).text());
    assertEquals(Optional.empty(), messages.get(1).key());
    assertEquals(Map.of(), messages.get(1).headers());
  }

  @Test
  void aMessageCannotBeChangedThroughItsPayload() {
    client.publish(T, "abc");
    Message message = leaseOne();

    message.payload()[0] = 'x';

    assertEquals("abc", message.text());
    assertTrue(message.payloadBuffer().isReadOnly());
  }

  @Test
  void theDeadlineFollowsOnlyASuccessfulExtend() {
    client.publish(T, "a");
    Message message = leaseOne();
    Instant first = message.deadline().orElseThrow();

    assertTrue(message.extend(Duration.ofHours(1)));
    Instant second = message.deadline().orElseThrow();
    assertTrue(second.isAfter(first.plusSeconds(3000)));
    assertEquals(Optional.of(second), client.pending(T, S).get(0).dueAt());

    assertTrue(client.async().extendMessage(message, Duration.ofHours(2)).join());
    Instant third = message.deadline().orElseThrow();
    assertTrue(third.isAfter(second.plusSeconds(3000)));

    assertTrue(message.ack());
    assertFalse(message.extend(Duration.ofHours(3)));
    assertEquals(Optional.of(third), message.deadline());
  }

  @Test
  void batchesTakeMessagesOrReceipts() {
    publishNumbers(3);
    List<Message> messages = client.leaseTopic(T, S);
    List<String> receipts = messages.stream().map(m -> m.receipt().orElseThrow()).toList();

    assertEquals(List.of(true), client.ackMessages(messages.subList(0, 1)));
    assertEquals(List.of(false, true), client.ackMessages(receipts.subList(0, 2)));
    assertEquals(List.of(false, false, true), client.nackMessages(messages));
    assertEquals(List.of(), client.ackMessages(List.<Message>of()));
    assertEquals(List.of("2"), texts(client.leaseTopic(T, S)));
  }

  @Test
  void oneCallSettlesMessagesOfSeveralSubscriptions() {
    client.subscribe(T, "other");
    publishNumbers(3);
    List<Message> mine = client.leaseTopic(T, S);
    List<Message> theirs = client.leaseTopic(T, "other");
    mine.get(1).ack();

    assertEquals(
        List.of(true, false, true, true, true),
        client.ackMessages(
            List.of(mine.get(0), mine.get(1), theirs.get(0), theirs.get(1), mine.get(2))));
    assertEquals(0, stats().lag());
    assertEquals(1, client.stats(T, "other").lag());
  }

  @Test
  void twoReceiptsInOneTextAreNotTwoReceipts() {
    publishNumbers(2);
    List<String> receipts =
        client.leaseTopic(T, S).stream().map(m -> m.receipt().orElseThrow()).toList();

    assertThrows(
        InvalidArgumentException.class, () -> client.ackMessage(String.join("\n", receipts)));
    assertEquals(2, stats().leased());
  }

  @Test
  void aDeadLetterReadsLikeAMessage() {
    String id = client.publish(T, Outgoing.builder("bad").key("k").build());
    leaseOne().reject(AWKWARD);

    DeadLetter letter = client.deadLetters(T, S).get(0);

    assertEquals(id, letter.id());
    assertEquals("bad", letter.text());
    assertEquals(Optional.of("k"), letter.key());
    assertEquals(Optional.of(AWKWARD), letter.reason());
    assertFalse(letter.deadAt().isBefore(letter.publishedAt()));
    assertThrows(InvalidArgumentException.class, letter::ack);
    assertEquals(1, client.redrive(T, S, List.of(id)));
  }

  @Test
  void aMessageThatWasOnlyReadHasNoLease() {
    publishNumbers(1);

    Message message = client.readTopic(T, S).get(0);

    assertEquals(Optional.empty(), message.receipt());
    assertEquals(Optional.empty(), message.deadline());
    assertThrows(InvalidArgumentException.class, message::ack);
    assertTrue(client.ackTopic(T, S, message.offset()));
  }

  @Test
  void reportsCarryAwkwardTextAndExactDurations() {
    String name = "🫖 \"a\" \\ {b}: %";
    Duration tiny = Duration.ofNanos(1000);
    client.createTopic(name, TopicOptions.builder().retention(tiny).maxAge(LONG).build());
    client.deleteTopic(T);
    TopicInfo topic = client.listTopics().get(0);
    assertEquals(name, topic.name());
    assertEquals(tiny, topic.retention());
    assertEquals(Optional.of(LONG), topic.maxAge());
    assertEquals(topic, client.listTopics().get(0));

    client.createTopic(name, TopicOptions.builder().noMaxAge().build());
    assertEquals(Optional.empty(), client.listTopics().get(0).maxAge());

    client.subscribe(T, S);
    client.publish(T, "a");
    leaseOne().nack(NackOptions.builder().delay(LONG).reason(AWKWARD).build());
    Pending pending = client.pending(T, S).get(0);
    assertEquals(PendingState.DELAYED, pending.state());
    assertEquals(Optional.of(AWKWARD), pending.reason());
  }
}
