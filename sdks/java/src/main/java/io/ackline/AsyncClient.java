package io.ackline;

import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;

/**
 * The calls of a {@link Client}, without blocking. Any {@link AcklineException} fails the future.
 * Publishes to one topic keep the order in which they were started.
 *
 * <p>Cancelling the future of a lease, or letting it time out with {@code orTimeout}, ends the wait
 * and releases whatever was claimed. Other calls run on when their futures are cancelled.
 */
public final class AsyncClient {
  private final Client client;

  AsyncClient(Client client) {
    this.client = client;
  }

  /** See {@link Client#createTopic(String)}. */
  public CompletableFuture<Void> createTopic(String topic) {
    return submit(AdminCall.of("create_topic", topic).nothing());
  }

  /** See {@link Client#createTopic(String, TopicOptions)}. */
  public CompletableFuture<Void> createTopic(String topic, TopicOptions options) {
    return submit(AdminCall.of("create_topic", topic).with(options.fields).nothing());
  }

  /** See {@link Client#deleteTopic(String)}. */
  public CompletableFuture<Boolean> deleteTopic(String topic) {
    return submit(AdminCall.of("delete_topic", topic).flag());
  }

  /** See {@link Client#subscribe(String, String)}. */
  public CompletableFuture<Void> subscribe(String topic, String subscription) {
    return submit(AdminCall.of("subscribe", topic, subscription).nothing());
  }

  /** See {@link Client#subscribe(String, String, SubscribeOptions)}. */
  public CompletableFuture<Void> subscribe(
      String topic, String subscription, SubscribeOptions options) {
    return submit(AdminCall.of("subscribe", topic, subscription).with(options.fields).nothing());
  }

  /** See {@link Client#unsubscribe(String, String)}. */
  public CompletableFuture<Boolean> unsubscribe(String topic, String subscription) {
    return submit(AdminCall.of("unsubscribe", topic, subscription).flag());
  }

  /** See {@link Client#pause(String, String)}. */
  public CompletableFuture<Void> pause(String topic, String subscription) {
    return submit(AdminCall.of("pause", topic, subscription).nothing());
  }

  /** See {@link Client#resume(String, String)}. */
  public CompletableFuture<Void> resume(String topic, String subscription) {
    return submit(AdminCall.of("resume", topic, subscription).nothing());
  }

  /** See {@link Client#listTopics()}. */
  public CompletableFuture<List<TopicInfo>> listTopics() {
    return submit(AdminCall.of("list_topics").reports(TopicInfo::new));
  }

  /** See {@link Client#listSubscriptions(String)}. */
  public CompletableFuture<List<SubscriptionInfo>> listSubscriptions(String topic) {
    return submit(AdminCall.of("list_subscriptions", topic).reports(SubscriptionInfo::new));
  }

  /** See {@link Client#capabilities()}. */
  public CompletableFuture<Set<Capability>> capabilities() {
    return submit(AdminCall.of("capabilities").capabilities());
  }

  /** See {@link Client#cleanUp(String)}. */
  public CompletableFuture<Long> cleanUp(String topic) {
    return submit(AdminCall.of("clean_up", topic).count());
  }

  /** See {@link Client#publish(String, byte[])}. */
  public CompletableFuture<String> publish(String topic, byte[] payload) {
    return submit(MessageCalls.publish(topic, Outgoing.of(payload)));
  }

  /** See {@link Client#publish(String, String)}. */
  public CompletableFuture<String> publish(String topic, String payload) {
    return submit(MessageCalls.publish(topic, Outgoing.of(payload)));
  }

  /** See {@link Client#publish(String, Outgoing)}. */
  public CompletableFuture<String> publish(String topic, Outgoing item) {
    return submit(MessageCalls.publish(topic, item));
  }

  /** See {@link Client#publishBatch(String, Collection)}. */
  public CompletableFuture<List<String>> publishBatch(String topic, Collection<Outgoing> items) {
    return submit(MessageCalls.publishBatch(topic, items));
  }

  /** See {@link Client#publishBatch(String, byte[]...)}. */
  public CompletableFuture<List<String>> publishBatch(String topic, byte[]... payloads) {
    return submit(
        MessageCalls.publishBatch(topic, Arrays.stream(payloads).map(Outgoing::of).toList()));
  }

  /** See {@link Client#publishBatch(String, String...)}. */
  public CompletableFuture<List<String>> publishBatch(String topic, String... payloads) {
    return submit(
        MessageCalls.publishBatch(topic, Arrays.stream(payloads).map(Outgoing::of).toList()));
  }

  /** See {@link Client#leaseTopic(String, String)}. */
  public CompletableFuture<List<Message>> leaseTopic(String topic, String subscription) {
    return submit(MessageCalls.lease(topic, subscription, LeaseOptions.NONE));
  }

  /** See {@link Client#leaseTopic(String, String, int)}. */
  public CompletableFuture<List<Message>> leaseTopic(String topic, String subscription, int limit) {
    return submit(MessageCalls.lease(topic, subscription, LeaseOptions.of(limit)));
  }

  /** See {@link Client#leaseTopic(String, String, int, Duration)}. */
  public CompletableFuture<List<Message>> leaseTopic(
      String topic, String subscription, int limit, Duration visibility) {
    return submit(MessageCalls.lease(topic, subscription, LeaseOptions.of(limit, visibility)));
  }

  /** See {@link Client#leaseTopic(String, String, int, Duration, Duration)}. */
  public CompletableFuture<List<Message>> leaseTopic(
      String topic, String subscription, int limit, Duration visibility, Duration wait) {
    return leaseTopic(topic, subscription, LeaseOptions.of(limit, visibility, wait));
  }

  /** See {@link Client#leaseTopic(String, String, LeaseOptions)}. */
  public CompletableFuture<List<Message>> leaseTopic(
      String topic, String subscription, LeaseOptions options) {
    return submit(MessageCalls.lease(topic, subscription, options));
  }

  /** See {@link Client#ackMessage(Message)}. */
  public CompletableFuture<Boolean> ackMessage(Message message) {
    return submit(MessageCalls.ack(Receipts.of(message)));
  }

  /** See {@link Client#ackMessage(String)}. */
  public CompletableFuture<Boolean> ackMessage(String receipt) {
    return submit(MessageCalls.ack(Receipts.of(receipt)));
  }

  /** See {@link Client#nackMessage(Message)}. */
  public CompletableFuture<Boolean> nackMessage(Message message) {
    return submit(MessageCalls.nack(Receipts.of(message), NackOptions.NONE));
  }

  /** See {@link Client#nackMessage(String)}. */
  public CompletableFuture<Boolean> nackMessage(String receipt) {
    return submit(MessageCalls.nack(Receipts.of(receipt), NackOptions.NONE));
  }

  /** See {@link Client#nackMessage(Message, Duration)}. */
  public CompletableFuture<Boolean> nackMessage(Message message, Duration delay) {
    return submit(MessageCalls.nack(Receipts.of(message), NackOptions.of(delay)));
  }

  /** See {@link Client#nackMessage(String, Duration)}. */
  public CompletableFuture<Boolean> nackMessage(String receipt, Duration delay) {
    return submit(MessageCalls.nack(Receipts.of(receipt), NackOptions.of(delay)));
  }

  /** See {@link Client#nackMessage(Message, NackOptions)}. */
  public CompletableFuture<Boolean> nackMessage(Message message, NackOptions options) {
    return submit(MessageCalls.nack(Receipts.of(message), options));
  }

  /** See {@link Client#nackMessage(String, NackOptions)}. */
  public CompletableFuture<Boolean> nackMessage(String receipt, NackOptions options) {
    return submit(MessageCalls.nack(Receipts.of(receipt), options));
  }

  /** See {@link Client#rejectMessage(Message)}. */
  public CompletableFuture<Boolean> rejectMessage(Message message) {
    return submit(MessageCalls.reject(Receipts.of(message), null));
  }

  /** See {@link Client#rejectMessage(String)}. */
  public CompletableFuture<Boolean> rejectMessage(String receipt) {
    return submit(MessageCalls.reject(Receipts.of(receipt), null));
  }

  /** See {@link Client#rejectMessage(Message, String)}. */
  public CompletableFuture<Boolean> rejectMessage(Message message, String reason) {
    return submit(MessageCalls.reject(Receipts.of(message), reason));
  }

  /** See {@link Client#rejectMessage(String, String)}. */
  public CompletableFuture<Boolean> rejectMessage(String receipt, String reason) {
    return submit(MessageCalls.reject(Receipts.of(receipt), reason));
  }

  /** See {@link Client#extendMessage(Message, Duration)}. */
  public CompletableFuture<Boolean> extendMessage(Message message, Duration visibility) {
    return submit(MessageCalls.extend(message, visibility));
  }

  /** See {@link Client#extendMessage(String, Duration)}. */
  public CompletableFuture<Boolean> extendMessage(String receipt, Duration visibility) {
    return submit(MessageCalls.extend(receipt, visibility));
  }

  /** See {@link Client#releaseMessage(Message)}. */
  public CompletableFuture<Boolean> releaseMessage(Message message) {
    return submit(MessageCalls.release(Receipts.of(message)));
  }

  /** See {@link Client#releaseMessage(String)}. */
  public CompletableFuture<Boolean> releaseMessage(String receipt) {
    return submit(MessageCalls.release(Receipts.of(receipt)));
  }

  /** See {@link Client#ackMessages(Collection)}. */
  public CompletableFuture<List<Boolean>> ackMessages(Collection<? extends Message> messages) {
    return submit(MessageCalls.ackAll(Receipts.ofMessages(messages)));
  }

  /** See {@link Client#ackMessages(Iterable)}. */
  public CompletableFuture<List<Boolean>> ackMessages(Iterable<String> receipts) {
    return submit(MessageCalls.ackAll(Receipts.ofTexts(receipts)));
  }

  /** See {@link Client#nackMessages(Collection)}. */
  public CompletableFuture<List<Boolean>> nackMessages(Collection<? extends Message> messages) {
    return submit(MessageCalls.nackAll(Receipts.ofMessages(messages), NackOptions.NONE));
  }

  /** See {@link Client#nackMessages(Iterable)}. */
  public CompletableFuture<List<Boolean>> nackMessages(Iterable<String> receipts) {
    return submit(MessageCalls.nackAll(Receipts.ofTexts(receipts), NackOptions.NONE));
  }

  /** See {@link Client#nackMessages(Collection, NackOptions)}. */
  public CompletableFuture<List<Boolean>> nackMessages(
      Collection<? extends Message> messages, NackOptions options) {
    return submit(MessageCalls.nackAll(Receipts.ofMessages(messages), options));
  }

  /** See {@link Client#nackMessages(Iterable, NackOptions)}. */
  public CompletableFuture<List<Boolean>> nackMessages(
      Iterable<String> receipts, NackOptions options) {
    return submit(MessageCalls.nackAll(Receipts.ofTexts(receipts), options));
  }

  /** See {@link Client#ackAndPublish(Message, String, Collection)}. */
  public CompletableFuture<Boolean> ackAndPublish(
      Message message, String topic, Collection<Outgoing> items) {
    return submit(MessageCalls.ackAndPublish(Receipts.of(message), topic, items));
  }

  /** See {@link Client#ackAndPublish(String, String, Collection)}. */
  public CompletableFuture<Boolean> ackAndPublish(
      String receipt, String topic, Collection<Outgoing> items) {
    return submit(MessageCalls.ackAndPublish(Receipts.of(receipt), topic, items));
  }

  /** See {@link Client#ackAndPublish(Collection, String, Collection)}. */
  public CompletableFuture<Boolean> ackAndPublish(
      Collection<? extends Message> messages, String topic, Collection<Outgoing> items) {
    return submit(MessageCalls.ackAndPublish(Receipts.ofMessages(messages), topic, items));
  }

  /** See {@link Client#ackAndPublish(Iterable, String, Collection)}. */
  public CompletableFuture<Boolean> ackAndPublish(
      Iterable<String> receipts, String topic, Collection<Outgoing> items) {
    return submit(MessageCalls.ackAndPublish(Receipts.ofTexts(receipts), topic, items));
  }

  /** See {@link Client#deadLetters(String, String)}. */
  public CompletableFuture<List<DeadLetter>> deadLetters(String topic, String subscription) {
    return submit(AdminCall.of("dead_letters", topic, subscription).deadLetters());
  }

  /** See {@link Client#deadLetters(String, String, int)}. */
  public CompletableFuture<List<DeadLetter>> deadLetters(
      String topic, String subscription, int limit) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription).with("limit", limit).deadLetters());
  }

  /** See {@link Client#deadLetters(String, String, int, String)}. */
  public CompletableFuture<List<DeadLetter>> deadLetters(
      String topic, String subscription, int limit, String after) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription)
            .with("limit", limit)
            .with("after", after)
            .deadLetters());
  }

  /** See {@link Client#redrive(String, String)}. */
  public CompletableFuture<Long> redrive(String topic, String subscription) {
    return submit(AdminCall.of("redrive", topic, subscription).count());
  }

  /** See {@link Client#redrive(String, String, Collection)}. */
  public CompletableFuture<Long> redrive(
      String topic, String subscription, Collection<String> ids) {
    return submit(AdminCall.of("redrive", topic, subscription).with("ids", ids).count());
  }

  /** See {@link Client#discardDeadLetters(String, String)}. */
  public CompletableFuture<Long> discardDeadLetters(String topic, String subscription) {
    return submit(AdminCall.of("discard_dead_letters", topic, subscription).count());
  }

  /** See {@link Client#discardDeadLetters(String, String, Collection)}. */
  public CompletableFuture<Long> discardDeadLetters(
      String topic, String subscription, Collection<String> ids) {
    return submit(
        AdminCall.of("discard_dead_letters", topic, subscription).with("ids", ids).count());
  }

  /** See {@link Client#readTopic(String, String)}. */
  public CompletableFuture<List<Message>> readTopic(String topic, String subscription) {
    return submit(AdminCall.of("read_topic", topic, subscription).messages());
  }

  /** See {@link Client#readTopic(String, String, int)}. */
  public CompletableFuture<List<Message>> readTopic(String topic, String subscription, int limit) {
    return submit(AdminCall.of("read_topic", topic, subscription).with("limit", limit).messages());
  }

  /** See {@link Client#ackTopic(String, String, long)}. */
  public CompletableFuture<Boolean> ackTopic(String topic, String subscription, long offset) {
    return submit(AdminCall.of("ack_topic", topic, subscription).with("offset", offset).flag());
  }

  /** See {@link Client#seek(String, String, Position)}. */
  public CompletableFuture<Void> seek(String topic, String subscription, Position to) {
    return submit(AdminCall.of("seek", topic, subscription).with("to", to.json).nothing());
  }

  /** See {@link Client#stats(String, String)}. */
  public CompletableFuture<Stats> stats(String topic, String subscription) {
    return submit(AdminCall.of("stats", topic, subscription).report(Stats::new));
  }

  /** See {@link Client#pending(String, String)}. */
  public CompletableFuture<List<Pending>> pending(String topic, String subscription) {
    return submit(AdminCall.of("pending", topic, subscription).reports(Pending::new));
  }

  /** See {@link Client#pending(String, String, int)}. */
  public CompletableFuture<List<Pending>> pending(String topic, String subscription, int limit) {
    return submit(
        AdminCall.of("pending", topic, subscription).with("limit", limit).reports(Pending::new));
  }

  /**
   * See {@link Client#close()}. In one of this client's own handlers, which the drain waits for,
   * the future is complete once closing has begun.
   */
  public CompletableFuture<Void> close() {
    Optional<Scheduler> caller = Worker.calling(client);
    // Now, so that this thread starts no further message.
    caller.ifPresent(consumer -> consumer.stop(null));
    CompletableFuture<Void> closed =
        Events.cancelledLeases(client).thenCompose(gone -> submit(AdminCall.of("close").nothing()));
    return caller.isPresent() ? CompletableFuture.completedFuture(null) : closed;
  }

  private <T> CompletableFuture<T> submit(Call<T> call) {
    return Events.submit(client, call);
  }
}
