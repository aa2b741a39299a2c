package io.ackline;

import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;

/** The calls of {@link Administration}, as {@link AsyncClient} offers them. */
abstract sealed class AsyncAdministration permits AsyncTransactions {
  /** See {@link Client#createTopic(String) Client.createTopic}. */
  public CompletableFuture<Void> createTopic(String topic) {
    return submit(AdminCall.of("create_topic", topic).nothing());
  }

  /** See {@link Client#createTopic(String, TopicOptions) Client.createTopic}. */
  public CompletableFuture<Void> createTopic(String topic, TopicOptions options) {
    return submit(AdminCall.of("create_topic", topic).with(options.fields).nothing());
  }

  /** See {@link Client#deleteTopic(String) Client.deleteTopic}. */
  public CompletableFuture<Boolean> deleteTopic(String topic) {
    return submit(AdminCall.of("delete_topic", topic).flag());
  }

  /** See {@link Client#subscribe(String, String) Client.subscribe}. */
  public CompletableFuture<Void> subscribe(String topic, String subscription) {
    return submit(AdminCall.of("subscribe", topic, subscription).nothing());
  }

  /** See {@link Client#subscribe(String, String, SubscribeOptions) Client.subscribe}. */
  public CompletableFuture<Void> subscribe(
      String topic, String subscription, SubscribeOptions options) {
    return submit(AdminCall.of("subscribe", topic, subscription).with(options.fields).nothing());
  }

  /** See {@link Client#unsubscribe(String, String) Client.unsubscribe}. */
  public CompletableFuture<Boolean> unsubscribe(String topic, String subscription) {
    return submit(AdminCall.of("unsubscribe", topic, subscription).flag());
  }

  /** See {@link Client#pause(String, String) Client.pause}. */
  public CompletableFuture<Void> pause(String topic, String subscription) {
    return submit(AdminCall.of("pause", topic, subscription).nothing());
  }

  /** See {@link Client#resume(String, String) Client.resume}. */
  public CompletableFuture<Void> resume(String topic, String subscription) {
    return submit(AdminCall.of("resume", topic, subscription).nothing());
  }

  /** See {@link Client#listTopics() Client.listTopics}. */
  public CompletableFuture<List<TopicInfo>> listTopics() {
    return submit(AdminCall.of("list_topics").reports(TopicInfo::new));
  }

  /** See {@link Client#listSubscriptions(String) Client.listSubscriptions}. */
  public CompletableFuture<List<SubscriptionInfo>> listSubscriptions(String topic) {
    return submit(AdminCall.of("list_subscriptions", topic).reports(SubscriptionInfo::new));
  }

  /** See {@link Client#capabilities() Client.capabilities}. */
  public CompletableFuture<Set<Capability>> capabilities() {
    return submit(AdminCall.of("capabilities").capabilities());
  }

  /** See {@link Client#cleanUp(String) Client.cleanUp}. */
  public CompletableFuture<Long> cleanUp(String topic) {
    return submit(AdminCall.of("clean_up", topic).count());
  }

  /** See {@link Client#setTenant(String, String, String, TenantOptions) Client.setTenant}. */
  public CompletableFuture<Void> setTenant(
      String topic, String subscription, String tenant, TenantOptions options) {
    return submit(
        AdminCall.of("set_tenant", topic, subscription)
            .with("tenant", tenant)
            .with(options.fields)
            .nothing());
  }

  /** See {@link Client#tenants(String, String) Client.tenants}. */
  public CompletableFuture<List<TenantInfo>> tenants(String topic, String subscription) {
    return submit(AdminCall.of("tenants", topic, subscription).reports(TenantInfo::new));
  }

  /** See {@link Client#tenants(String, String, int) Client.tenants}. */
  public CompletableFuture<List<TenantInfo>> tenants(String topic, String subscription, int limit) {
    return submit(
        AdminCall.of("tenants", topic, subscription).with("limit", limit).reports(TenantInfo::new));
  }

  /** See {@link Client#schedule(String, String, byte[], ScheduleOptions) Client.schedule}. */
  public CompletableFuture<Void> schedule(
      String topic, String name, byte[] payload, ScheduleOptions options) {
    return submit(options.call(topic, name, Outgoing.of(payload)));
  }

  /** See {@link Client#schedule(String, String, String, ScheduleOptions) Client.schedule}. */
  public CompletableFuture<Void> schedule(
      String topic, String name, String payload, ScheduleOptions options) {
    return submit(options.call(topic, name, Outgoing.of(payload)));
  }

  /** See {@link Client#schedule(String, String, Outgoing, ScheduleOptions) Client.schedule}. */
  public CompletableFuture<Void> schedule(
      String topic, String name, Outgoing item, ScheduleOptions options) {
    return submit(options.call(topic, name, item));
  }

  /** See {@link Client#unschedule(String, String) Client.unschedule}. */
  public CompletableFuture<Boolean> unschedule(String topic, String name) {
    return submit(AdminCall.of("unschedule", topic).with("name", name).flag());
  }

  /** See {@link Client#listSchedules(String) Client.listSchedules}. */
  public CompletableFuture<List<ScheduleInfo>> listSchedules(String topic) {
    return submit(AdminCall.of("list_schedules", topic).reports(ScheduleInfo::new));
  }

  /** See {@link Client#deadLetters(String, String) Client.deadLetters}. */
  public CompletableFuture<List<DeadLetter>> deadLetters(String topic, String subscription) {
    return submit(AdminCall.of("dead_letters", topic, subscription).deadLetters());
  }

  /** See {@link Client#deadLetters(String, String, int) Client.deadLetters}. */
  public CompletableFuture<List<DeadLetter>> deadLetters(
      String topic, String subscription, int limit) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription).with("limit", limit).deadLetters());
  }

  /** See {@link Client#deadLetters(String, String, int, String) Client.deadLetters}. */
  public CompletableFuture<List<DeadLetter>> deadLetters(
      String topic, String subscription, int limit, String after) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription)
            .with("limit", limit)
            .with("after", after)
            .deadLetters());
  }

  /**
   * See {@link Client#deadLettersMatching(String, String, LetterSearch)
   * Client.deadLettersMatching}.
   */
  public CompletableFuture<List<DeadLetter>> deadLettersMatching(
      String topic, String subscription, LetterSearch search) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription)
            .with("matching", search.fields)
            .deadLetters());
  }

  /**
   * See {@link Client#deadLettersMatching(String, String, LetterSearch, int)
   * Client.deadLettersMatching}.
   */
  public CompletableFuture<List<DeadLetter>> deadLettersMatching(
      String topic, String subscription, LetterSearch search, int limit) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription)
            .with("matching", search.fields)
            .with("limit", limit)
            .deadLetters());
  }

  /**
   * See {@link Client#deadLettersMatching(String, String, LetterSearch, int, String)
   * Client.deadLettersMatching}.
   */
  public CompletableFuture<List<DeadLetter>> deadLettersMatching(
      String topic, String subscription, LetterSearch search, int limit, String after) {
    return submit(
        AdminCall.of("dead_letters", topic, subscription)
            .with("matching", search.fields)
            .with("limit", limit)
            .with("after", after)
            .deadLetters());
  }

  /** See {@link Client#redrive(String, String) Client.redrive}. */
  public CompletableFuture<Long> redrive(String topic, String subscription) {
    return submit(AdminCall.of("redrive", topic, subscription).count());
  }

  /** See {@link Client#redrive(String, String, Collection) Client.redrive}. */
  public CompletableFuture<Long> redrive(
      String topic, String subscription, Collection<String> ids) {
    return submit(AdminCall.of("redrive", topic, subscription).with("ids", ids).count());
  }

  /** See {@link Client#redriveMatching(String, String, LetterSearch) Client.redriveMatching}. */
  public CompletableFuture<Long> redriveMatching(
      String topic, String subscription, LetterSearch search) {
    return submit(
        AdminCall.of("redrive", topic, subscription).with("matching", search.fields).count());
  }

  /** See {@link Client#discardDeadLetters(String, String) Client.discardDeadLetters}. */
  public CompletableFuture<Long> discardDeadLetters(String topic, String subscription) {
    return submit(AdminCall.of("discard_dead_letters", topic, subscription).count());
  }

  /**
   * See {@link Client#discardDeadLetters(String, String, Collection) Client.discardDeadLetters}.
   */
  public CompletableFuture<Long> discardDeadLetters(
      String topic, String subscription, Collection<String> ids) {
    return submit(
        AdminCall.of("discard_dead_letters", topic, subscription).with("ids", ids).count());
  }

  /**
   * See {@link Client#discardDeadLettersMatching(String, String, LetterSearch)
   * Client.discardDeadLettersMatching}.
   */
  public CompletableFuture<Long> discardDeadLettersMatching(
      String topic, String subscription, LetterSearch search) {
    return submit(
        AdminCall.of("discard_dead_letters", topic, subscription)
            .with("matching", search.fields)
            .count());
  }

  /** See {@link Client#readTopic(String, String) Client.readTopic}. */
  public CompletableFuture<List<Message>> readTopic(String topic, String subscription) {
    return submit(AdminCall.of("read_topic", topic, subscription).messages());
  }

  /** See {@link Client#readTopic(String, String, int) Client.readTopic}. */
  public CompletableFuture<List<Message>> readTopic(String topic, String subscription, int limit) {
    return submit(AdminCall.of("read_topic", topic, subscription).with("limit", limit).messages());
  }

  /** See {@link Client#ackTopic(String, String, long) Client.ackTopic}. */
  public CompletableFuture<Boolean> ackTopic(String topic, String subscription, long offset) {
    return submit(AdminCall.of("ack_topic", topic, subscription).with("offset", offset).flag());
  }

  /** See {@link Client#seek(String, String, Position) Client.seek}. */
  public CompletableFuture<Void> seek(String topic, String subscription, Position to) {
    return submit(AdminCall.of("seek", topic, subscription).with("to", to.json).nothing());
  }

  /** See {@link Client#stats(String, String) Client.stats}. */
  public CompletableFuture<Stats> stats(String topic, String subscription) {
    return submit(AdminCall.of("stats", topic, subscription).report(Stats::new));
  }

  /** See {@link Client#pending(String, String) Client.pending}. */
  public CompletableFuture<List<Pending>> pending(String topic, String subscription) {
    return submit(AdminCall.of("pending", topic, subscription).reports(Pending::new));
  }

  /** See {@link Client#pending(String, String, int) Client.pending}. */
  public CompletableFuture<List<Pending>> pending(String topic, String subscription, int limit) {
    return submit(
        AdminCall.of("pending", topic, subscription).with("limit", limit).reports(Pending::new));
  }

  /** See {@link Client#peek(String, String) Client.peek}. */
  public CompletableFuture<List<PendingMessage>> peek(String topic, String subscription) {
    return submit(AdminCall.of("peek", topic, subscription).described(PendingMessage::readAll));
  }

  /** See {@link Client#peek(String, String, int) Client.peek}. */
  public CompletableFuture<List<PendingMessage>> peek(
      String topic, String subscription, int limit) {
    return submit(
        AdminCall.of("peek", topic, subscription)
            .with("limit", limit)
            .described(PendingMessage::readAll));
  }

  /** See {@link Client#peek(String, String, int, long) Client.peek}. */
  public CompletableFuture<List<PendingMessage>> peek(
      String topic, String subscription, int limit, long after) {
    return submit(
        AdminCall.of("peek", topic, subscription)
            .with("limit", limit)
            .with("after", after)
            .described(PendingMessage::readAll));
  }

  /** See {@link Client#workers(String, String) Client.workers}. */
  public CompletableFuture<List<WorkerInfo>> workers(String topic, String subscription) {
    return submit(AdminCall.of("workers", topic, subscription).reports(WorkerInfo::new));
  }

  /** See {@link Client#browse(String) Client.browse}. */
  public CompletableFuture<Page> browse(String topic) {
    return submit(AdminCall.of("browse", topic).described(Page::read));
  }

  /** See {@link Client#browse(String, BrowseOptions) Client.browse}. */
  public CompletableFuture<Page> browse(String topic, BrowseOptions options) {
    return submit(AdminCall.of("browse", topic).with(options.fields).described(Page::read));
  }

  /** See {@link Client#getMessage(String, String) Client.getMessage}. */
  public CompletableFuture<Optional<FoundMessage>> getMessage(String topic, String id) {
    return submit(AdminCall.of("get_message", topic).with("id", id).described(FoundMessage::read));
  }

  /** See {@link Client#cancel(String, String) Client.cancel}. */
  public CompletableFuture<Boolean> cancel(String topic, String id) {
    return submit(AdminCall.of("cancel", topic).with("id", id).flag());
  }

  /** See {@link Client#retryNow(String, String, String) Client.retryNow}. */
  public CompletableFuture<Boolean> retryNow(String topic, String subscription, String id) {
    return submit(AdminCall.of("retry_now", topic, subscription).with("id", id).flag());
  }

  /** See {@link Client#skip(String, String, String) Client.skip}. */
  public CompletableFuture<Boolean> skip(String topic, String subscription, String id) {
    return submit(AdminCall.of("skip", topic, subscription).with("id", id).flag());
  }

  abstract <T> CompletableFuture<T> submit(Call<T> call);
}
