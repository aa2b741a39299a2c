package io.ackline;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;

/** What a handler's exception leaves in the store and in the log. */
class FailureTest extends ClientFixture {
  private static final ConsumeOptions UNTIL_EMPTY = EveryStoreFixture.untilEmpty().build();

  @Test
  void aDeadLetterHasTheStackTraceWithItsCauses() throws InterruptedException {
    failOnce(
        Outgoing.of("a"),
        new IllegalStateException("outer \ud800", new ArithmeticException("inner")));

    DeadLetter letter = client.deadLetters(T, S).get(0);
    assertEquals(Optional.of("java.lang.IllegalStateException: outer ?"), letter.reason());
    String detail = letter.detail().orElseThrow();
    assertTrue(
        detail.startsWith("java.lang.IllegalStateException: outer ?\n\tat io.ackline.FailureTest."),
        detail);
    assertTrue(detail.contains("Caused by: java.lang.ArithmeticException: inner"), detail);
    assertTrue(detail.endsWith(":" + ProcessHandle.current().pid()), detail);
  }

  @Test
  void aCauseThatCannotBePrintedLosesOnlyTheRestOfTheTrace() throws InterruptedException {
    @SuppressWarnings("serial")
    Exception unprintable =
        new Exception() {
          @Override
          public String toString() {
            throw new IllegalStateException();
          }
        };
    failOnce(Outgoing.builder("a").tenant("acme").build(), new Reject("no good", unprintable));

    DeadLetter letter = client.deadLetters(T, S).get(0);
    assertEquals(Optional.of("no good"), letter.reason());
    assertEquals("acme", letter.tenant());
    assertTrue(letter.detail().orElseThrow().startsWith("io.ackline.Reject: no good\n\tat "));
  }

  @Test
  void theLogGivesTheIdTheEscapedKeyAndTheAttempt() throws InterruptedException {
    String id = failOnce(Outgoing.builder("a").key("é\"\n\u001b\u202e").build(), new Exception());

    String subject = " on message " + id + " (key \"é\\\"\\n\\u{1b}\\u{202e}\", attempt 1)";
    assertEquals(List.of("a handler of orders/billing failed" + subject), loggedFailures());
  }

  @Test
  void theLogNamesTheFirstMessageOfABatch() throws InterruptedException {
    List<String> ids = publishNumbers(3);
    AtomicBoolean first = new AtomicBoolean(true);
    Handler<List<Message>> handler =
        batch -> {
          if (first.getAndSet(false)) {
            throw new Exception();
          }
        };

    EveryStoreFixture.finish(client.consume(T, S, 3, handler, UNTIL_EMPTY));

    String subject = " on message " + ids.get(0) + " (attempt 1) and 2 more";
    assertEquals(List.of("a handler of orders/billing failed" + subject), loggedFailures());
  }

  @Test
  void retryLaterIsNoFailure() throws InterruptedException {
    publishNumbers(1);
    List<Integer> attempts = new CopyOnWriteArrayList<>();
    List<Throwable> errors = new CopyOnWriteArrayList<>();
    ConsumeOptions options =
        EveryStoreFixture.untilEmpty().onError((error, input) -> errors.add(error)).build();
    Handler<Message> handler =
        message -> {
          attempts.add(message.attempt());
          if (attempts.size() < 3) {
            throw new RetryLater(Duration.ofMillis(1), RetryScope.TENANT);
          }
        };

    EveryStoreFixture.finish(client.consume(T, S, handler, options));

    assertEquals(List.of(1, 1, 1), attempts);
    assertEquals(List.of(), errors);
    assertEquals(List.of(), loggedFailures());
  }

  @Test
  void retryLaterRefusesBadArgumentsWhenItIsMade() {
    assertThrows(InvalidArgumentException.class, () -> new RetryLater(Duration.ofSeconds(-1)));
    assertThrows(NullPointerException.class, () -> new RetryLater(null));
    assertThrows(NullPointerException.class, () -> new RetryLater(LONG, null));
  }

  private String failOnce(Outgoing item, Exception error) throws InterruptedException {
    client.subscribe(T, S, SubscribeOptions.builder().maxAttempts(1).build());
    String id = client.publish(T, item);
    Handler<Message> handler =
        message -> {
          throw error;
        };
    EveryStoreFixture.finish(client.consume(T, S, handler, UNTIL_EMPTY));
    return id;
  }

  private List<String> loggedFailures() {
    return logged.records.stream()
        .filter(record -> record.getThrown() != null)
        .map(record -> record.getMessage())
        .toList();
  }
}
