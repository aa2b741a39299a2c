package io.ackline;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class ErrorTest extends ClientFixture {
  @Test
  void aPanicBecomesAnInternalError() {
    InternalException error = assertThrows(InternalException.class, () -> client.panic(false));

    assertTrue(error.getMessage().contains("a panic was requested"));
    assertInstanceOf(
        InternalException.class,
        assertThrows(CompletionException.class, () -> client.panic(true)).getCause());
    assertEquals(0, stats().lag());
  }

  @Test
  void namesFromALaterCoreBreakNothing() {
    Reply names = new Reply("[\"seek\",\"time_travel\"]\0".getBytes(UTF_8), 0);

    assertEquals(
        Set.of(Capability.SEEK),
        AdminCall.of("capabilities").capabilities().result().apply(client, names));
    assertEquals("text", AcklineException.of("novel", "text", false).getMessage());
  }

  @ParameterizedTest
  @EnumSource
  void eachCodeHasItsOwnClass(ErrorCode code) {
    AcklineException error = AcklineException.of(code.toString(), "text", false);

    assertEquals(code, error.code());
    assertEquals(
        code.name().replace("_", "") + "EXCEPTION",
        error.getClass().getSimpleName().toUpperCase(Locale.ROOT));
  }

  @ParameterizedTest
  @ValueSource(strings = {"\ud83e", "\uded6", "a\ud83eb", "\uded6\ud83e", "🫖\ud83e"})
  void loneSurrogatesAreRefusedEverywhere(String bad) {
    client.publish(T, "a");
    Message message = leaseOne();
    List<Executable> calls =
        List.of(
            () -> Ackline.connect(folder + "/" + bad),
            () -> client.subscribe(bad, S),
            () -> client.subscribe(T, bad),
            () -> client.leaseTopic(T, bad),
            () -> client.publish(bad, "a"),
            () -> client.publish(T, bad),
            () -> client.publish(T, Outgoing.builder("a").key(bad).build()),
            () -> client.publish(T, Outgoing.builder("a").dedupId(bad).build()),
            () -> client.publish(T, Outgoing.builder("a").header(bad, "v").build()),
            () -> client.publish(T, Outgoing.builder("a").header("n", bad).build()),
            () -> client.ackMessage(bad),
            () -> message.reject(bad),
            () -> message.nack(NackOptions.builder().reason(bad).build()));

    for (Executable call : calls) {
      String text = assertThrows(InvalidArgumentException.class, call).getMessage();
      assertTrue(text.contains("lone surrogate"), text);
    }
    assertInstanceOf(InvalidArgumentException.class, failureOf(client.async().publish(T, bad)));
    assertEquals(List.of(1L, 1L), List.of(stats().lag(), stats().leased()));
  }

  @Test
  void nullIsNeverTakenForADefault() {
    List<Executable> calls =
        List.of(
            () -> Ackline.connect((String) null),
            () -> client.publish(null, "a"),
            () -> client.publish(T, (byte[]) null),
            () -> client.publishBatch(T, Arrays.asList(Outgoing.of("a"), null)),
            () -> client.leaseTopic(T, S, 1, null),
            () -> client.ackMessage((String) null),
            () -> client.ackMessages(Arrays.asList((Message) null)),
            () -> client.discardDeadLetters(T, S, null),
            () -> client.redrive(T, S, Arrays.asList((String) null)),
            () -> client.async().stats(T, null));

    calls.forEach(call -> assertThrows(NullPointerException.class, call));
    assertEquals(0, stats().lag());
  }

  @Test
  void theCoreJudgesNumbers() {
    List<Executable> calls =
        List.of(
            () -> Ackline.connect(url, ConnectOptions.builder().poolSize(0).build()),
            () -> client.leaseTopic(T, S, 0),
            () -> client.leaseTopic(T, S, -1),
            () -> client.leaseTopic(T, S, 1, Duration.ZERO),
            () -> client.leaseTopic(T, S, 1, LONG, Duration.ofNanos(-1)),
            () -> client.publish(T, Outgoing.builder("a").delay(Duration.ofMillis(-1)).build()),
            () -> client.seek(T, S, Position.offset(-1)));

    calls.forEach(call -> assertThrows(InvalidArgumentException.class, call));
  }

  @Test
  void theLargestValuesDoNotOverflow() {
    client.publish(T, "a");
    Duration forever = Duration.ofSeconds(Long.MAX_VALUE);

    assertEquals(1, client.leaseTopic(T, S, Integer.MAX_VALUE, forever, forever).size());
    client.seek(T, S, Position.time(Instant.MAX));
    assertEquals(0, stats().lag());
    client.seek(T, S, Position.time(Instant.MIN));
    assertEquals(1, stats().lag());
  }

  @Test
  void aBatchTooLargeForAnArrayIsTooLarge() {
    List<Outgoing> items = Collections.nCopies(4000, Outgoing.of(new byte[1 << 20]));

    assertThrows(TooLargeException.class, () -> client.publishBatch(T, items));
  }

  @Test
  void anErrorNamesItsCause() {
    NotFoundException error = assertThrows(NotFoundException.class, () -> client.stats(T, "🫖"));

    assertTrue(error.getMessage().contains("🫖"), error.getMessage());
    assertFalse(error.retryable());
    assertFalse(error.maybeApplied());
    assertNull(error.getCause());
  }

  @Test
  void anErrorKeepsWhatTheDriverSaid() throws IOException {
    Path prose = Files.writeString(folder.resolve("prose.db"), "once upon a time ".repeat(100));

    Throwable error = assertThrows(AcklineException.class, () -> Ackline.connect(prose.toString()));

    assertTrue(
        error.getCause().getMessage().contains("not a database"), error.getCause().toString());
  }
}
