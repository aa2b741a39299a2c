package io.ackline;

import static io.ackline.ClientFixture.LONG;
import static io.ackline.ClientFixture.S;
import static io.ackline.ClientFixture.await;
import static io.ackline.ClientFixture.failureOf;
import static io.ackline.ClientFixture.texts;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.support.TransactionTemplate;

/** What each adapter must do, on each database and each path. */
@ParameterizedClass
@MethodSource("settings")
class TransactionTest {
  record Setting(String server, boolean isNative, boolean isSpring) {}

  /** The calls in one transaction. Each goes through the overload that a user would pick. */
  record Tx(Client client, Connection connection, SpringTransaction spring) {
    String publish(String topic, Outgoing item) throws SQLException {
      return spring == null
          ? client.publishIn(connection, topic, item)
          : client.publishIn(spring, topic, item);
    }

    List<String> publishBatch(String topic, List<Outgoing> items) throws SQLException {
      return spring == null
          ? client.publishBatchIn(connection, topic, items)
          : client.publishBatchIn(spring, topic, items);
    }

    CompletableFuture<String> publishAsync(String topic, String text) {
      AsyncClient async = client.async();
      return spring == null
          ? async.publishIn(connection, topic, text)
          : async.publishIn(spring, topic, text);
    }

    boolean ack(Message message) throws SQLException {
      return spring == null ? message.ackIn(connection) : message.ackIn(spring);
    }

    boolean ack(String receipt) throws SQLException {
      return spring == null
          ? client.ackMessageIn(connection, receipt)
          : client.ackMessageIn(spring, receipt);
    }

    List<Boolean> ack(List<Message> messages) throws SQLException {
      return spring == null
          ? client.ackMessagesIn(connection, messages)
          : client.ackMessagesIn(spring, messages);
    }

    void addRow() throws SQLException {
      Shop.execute(connection, "INSERT INTO invoices VALUES (1)");
    }
  }

  @FunctionalInterface
  interface Body {
    void run(Tx tx) throws SQLException;
  }

  @TempDir static Path folder;
  private static Shop shop;
  private static Shop elsewhere;

  @Parameter Setting setting;
  @AutoClose final Logged logged = new Logged();
  private final String topic = "orders-" + UUID.randomUUID();
  private Client client;

  static Stream<Named<Setting>> settings() throws IOException {
    List<Named<Setting>> all = new ArrayList<>();
    for (String server :
        Stream.concat(Stream.of(Shop.SQLITE), Servers.databases().stream()).toList()) {
      for (boolean isSpring : List.of(false, true)) {
        String name = (isSpring ? "Spring on " : "JDBC on ") + server.split(":")[0];
        all.add(Named.of(name + ", outbox", new Setting(server, false, isSpring)));
        if (server.startsWith("postgres")) {
          all.add(Named.of(name + ", native", new Setting(server, true, isSpring)));
        }
      }
    }
    return all.stream();
  }

  @BeforeParameterizedClassInvocation
  static void createDatabases(Setting setting) throws SQLException {
    shop = new Shop(setting.server(), folder);
    elsewhere = new Shop(setting.server(), folder);
    shop.execute("CREATE TABLE invoices (id int)");
  }

  @AfterParameterizedClassInvocation
  static void dropDatabases() throws SQLException {
    shop.close();
    elsewhere.close();
  }

  @BeforeEach
  void connect() throws SQLException {
    shop.execute("DELETE FROM invoices");
    var options = ConnectOptions.builder();
    if (!setting.isNative()) {
      options = setting.isSpring() ? options.outbox(shop.pool) : options.outbox(shop::open);
    }
    client = Ackline.connect(setting.isNative() ? shop.url() : "memory://", options.build());
    client.subscribe(topic, S);
  }

  @AfterEach
  void disconnect() {
    client.close();
  }

  @Test
  void aPublishCommitsAndRollsBackWithTheCallersRows() throws SQLException {
    rollBack(
        tx -> {
          tx.addRow();
          tx.publish(topic, Outgoing.of("undone"));
          assertEquals(0, shop.count("invoices"));
        });
    commit(
        tx -> {
          tx.publish(topic, Outgoing.of("kept"));
          tx.addRow();
        });

    assertEquals(List.of("kept"), texts(leaseAll(1)));
    assertEquals(1, shop.count("invoices"));
  }

  @Test
  void aRolledBackSavepointTakesItsPublishWithIt() throws SQLException {
    commit(
        tx -> {
          tx.publish(topic, Outgoing.of("before"));
          Savepoint savepoint = tx.connection().setSavepoint();
          tx.publish(topic, Outgoing.of("undone"));
          tx.connection().rollback(savepoint);
          tx.publish(topic, Outgoing.of("after"));
        });

    assertEquals(List.of("before", "after"), texts(leaseAll(2)));
  }

  @Test
  void outsideATransactionNothingIsWritten() throws SQLException {
    client.publish(topic, "plain");
    Message plain = leaseAll(1).get(0);

    try (Connection connection = shop.open()) {
      Tx none =
          new Tx(client, connection, setting.isSpring() ? SpringTransaction.of(shop.pool) : null);
      assertThrows(InvalidArgumentException.class, () -> none.publish(topic, Outgoing.of("no")));
      assertThrows(InvalidArgumentException.class, () -> none.ack(plain));
      assertInstanceOf(InvalidArgumentException.class, failureOf(none.publishAsync(topic, "no")));
    }

    commit(tx -> tx.publish(topic, Outgoing.of("last")));
    assertEquals(List.of("last"), texts(leaseAll(1)));
    commit(tx -> assertTrue(tx.ack(plain)));
  }

  @Test
  void everyByteAndOptionArrives() throws SQLException {
    byte[] payload = new byte[300_000];
    for (int i = 0; i < payload.length; i++) {
      payload[i] = (byte) i;
    }
    String odd = "'?' $1 %s :p1 {fn x} \\ 🫖";
    var full = Outgoing.builder(payload).key(odd).header("note", odd + "\0").tenant("acme");
    Outgoing item = full.priority(3).dedupId(odd).build();
    Outgoing delayed = Outgoing.builder("").delay(Duration.ofHours(1)).build();
    Outgoing timed = Outgoing.builder("").at(Instant.now().plusSeconds(3600)).build();
    List<String> ids = new ArrayList<>();

    commit(
        tx -> {
          ids.addAll(tx.publishBatch(topic, List.of(item, delayed, timed)));
          assertEquals(List.of(), tx.publishBatch(topic, List.of()));
          tx.publish(topic, item);
          tx.publish(topic, Outgoing.of("\0"));
        });

    List<Message> messages = leaseAll(2);
    Message first = messages.get(0);
    assertArrayEquals(payload, first.payload());
    assertEquals(
        List.of(ids.get(0), Optional.of(odd), Map.of("note", odd + "\0"), "acme", 3),
        List.of(first.id(), first.key(), first.headers(), first.tenant(), first.priority()));
    assertEquals("\0", messages.get(1).text());
    assertEquals(2, client.stats(topic, S).delayed());
  }

  @Test
  void anAsyncCallIsOverBeforeItsTransactionCanEnd() throws SQLException {
    rollBack(tx -> assertTrue(tx.publishAsync(topic, "undone").isDone()));
    commit(tx -> assertEquals(32, tx.publishAsync(topic, "kept").getNow("").length()));

    assertEquals(List.of("kept"), texts(leaseAll(1)));
  }

  @Test
  void anAckCommitsOnceAndIsThenStale() throws SQLException {
    client.publishBatch(topic, "a", "b");
    List<Message> messages = leaseAll(2);

    rollBack(tx -> assertEquals(List.of(true, true), tx.ack(messages)));
    commit(tx -> assertEquals(List.of(true, true), tx.ack(messages)));

    var stale = assertThrows(StaleException.class, () -> commit(tx -> tx.ack(messages.get(1))));
    assertEquals(setting.isNative(), stale.getCause() != null);
    await("both are acked", () -> client.stats(topic, S).lag() == 0);
  }

  @Test
  void aBareReceiptIsEnoughOnlyOnTheNativePath() throws SQLException {
    client.publish(topic, "a");
    String receipt = leaseAll(1).get(0).receipt().orElseThrow();

    if (setting.isNative()) {
      commit(tx -> assertTrue(tx.ack(receipt)));
      assertEquals(0, client.stats(topic, S).lag());
    } else {
      assertThrows(InvalidArgumentException.class, () -> commit(tx -> tx.ack(receipt)));
    }
  }

  @Test
  void anotherDatabaseIsRefusedWithTheDriversErrorAsCause() {
    var refused =
        assertThrows(
            InvalidArgumentException.class,
            () -> transact(elsewhere, true, tx -> tx.publish(topic, Outgoing.of("lost"))));

    assertTrue(refused.getMessage().startsWith("tx is not in"), refused.getMessage());
    assertTrue(FailureText.chain(refused).stream().anyMatch(SQLException.class::isInstance));
  }

  @Test
  void aConsumerRetriesARollbackAndCountsACommit() throws Exception {
    client.publish(topic, "order");
    List<Integer> attempts = new CopyOnWriteArrayList<>();
    Handler<Message> invoice =
        message -> {
          attempts.add(message.attempt());
          transact(
              shop,
              message.attempt() > 1,
              tx -> {
                tx.ack(message);
                tx.addRow();
              });
        };

    var options = ConsumeOptions.builder().backoff(Duration.ofMillis(1)).exitOnEmpty(true);
    Consumer consumer = client.consume(topic, S, invoice, options.build());

    assertTrue(consumer.join(LONG));
    assertEquals(List.of(1, 2), attempts);
    assertEquals(1, shop.count("invoices"));
    assertEquals(
        List.of(1L, 0L), List.of(consumer.stats().acked(), consumer.stats().unconfirmed()));
  }

  @Test
  void aWrappedStaleErrorIsNoFailure() throws Exception {
    client.publish(topic, "order");
    List<Throwable> errors = new CopyOnWriteArrayList<>();
    Handler<Message> twice =
        message -> {
          commit(tx -> tx.ack(message));
          try {
            commit(
                tx -> {
                  tx.ack(message);
                  tx.addRow();
                });
          } catch (StaleException stale) {
            throw new IllegalStateException("wrapped", stale);
          }
        };

    var options = ConsumeOptions.builder().onError((error, input) -> errors.add(error));
    Consumer consumer = client.consume(topic, S, twice, options.exitOnEmpty(true).build());

    assertTrue(consumer.join(LONG));
    assertEquals(List.of(), errors);
    assertFalse(logged.records.stream().anyMatch(record -> record.getThrown() != null));
    assertEquals(0, consumer.stats().failed());
    assertEquals(0, shop.count("invoices"));
  }

  /** Leases this many, and checks that no more are on their way. */
  private List<Message> leaseAll(int count) {
    if (!setting.isNative()) {
      await("all is forwarded", () -> client.outboxStats().depth() == 0);
    }
    List<Message> messages = client.leaseTopic(topic, S, 100, LONG, LONG);
    assertEquals(count, messages.size());
    return messages;
  }

  private void commit(Body body) throws SQLException {
    transact(shop, true, body);
  }

  private void rollBack(Body body) throws SQLException {
    transact(shop, false, body);
  }

  /** An exception rolls it back too. */
  private void transact(Shop where, boolean commit, Body body) throws SQLException {
    if (!setting.isSpring()) {
      try (Connection connection = where.begin()) {
        body.run(new Tx(client, connection, null));
        if (commit) {
          connection.commit();
        } else {
          connection.rollback();
        }
      }
      return;
    }
    new TransactionTemplate(new DataSourceTransactionManager(where.pool))
        .executeWithoutResult(
            status -> {
              try {
                Connection connection = DataSourceUtils.getConnection(where.pool);
                body.run(new Tx(client, connection, SpringTransaction.of(where.pool)));
              } catch (SQLException error) {
                throw new AssertionError(error);
              }
              if (!commit) {
                status.setRollbackOnly();
              }
            });
  }
}
