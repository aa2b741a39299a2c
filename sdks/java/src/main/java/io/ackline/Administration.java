package io.ackline;

import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * The calls of a {@link Client} that set topics up, look inside them and mend them.
 *
 * <p>Leave these methods non-final. The compiler then repeats each in the public class, where
 * reflection from other packages can call it. Label links to them, or Javadoc shows this class's
 * name.
 */
abstract sealed class Administration permits Transactions {
  /** Creates a topic unless it exists. Publishing and subscribing do that too. */
  public void createTopic(String topic) {
    run(AdminCall.of("create_topic", topic).nothing());
  }

  /** Creates a topic, or updates the settings that are given. */
  public void createTopic(String topic, TopicOptions options) {
    run(AdminCall.of("create_topic", topic).with(options.fields).nothing());
  }

  /** Deletes a topic with its messages and subscriptions. False if there was none. */
  public boolean deleteTopic(String topic) {
    return run(AdminCall.of("delete_topic", topic).flag());
  }

  /** Creates a subscription unless it exists. It gets every message; its workers compete. */
  public void subscribe(String topic, String subscription) {
    run(AdminCall.of("subscribe", topic, subscription).nothing());
  }

  /** Creates a subscription, or updates the settings that are given. */
  public void subscribe(String topic, String subscription, SubscribeOptions options) {
    run(AdminCall.of("subscribe", topic, subscription).with(options.fields).nothing());
  }

  /** Removes all of a subscription's state. False if there was none. */
  public boolean unsubscribe(String topic, String subscription) {
    return run(AdminCall.of("unsubscribe", topic, subscription).flag());
  }

  /** Makes leases empty until {@link #resume}. Messages accumulate. */
  public void pause(String topic, String subscription) {
    run(AdminCall.of("pause", topic, subscription).nothing());
  }

  /** Ends a {@link #pause}. */
  public void resume(String topic, String subscription) {
    run(AdminCall.of("resume", topic, subscription).nothing());
  }

  /** Every topic. */
  public List<TopicInfo> listTopics() {
    return run(AdminCall.of("list_topics").reports(TopicInfo::new));
  }

  /** Every subscription of a topic. */
  public List<SubscriptionInfo> listSubscriptions(String topic) {
    return run(AdminCall.of("list_subscriptions", topic).reports(SubscriptionInfo::new));
  }

  /** What this back end can do. */
  public Set<Capability> capabilities() {
    return run(AdminCall.of("capabilities").capabilities());
  }

  /** Deletes now what retention allows, and returns how many messages went. */
  public long cleanUp(String topic) {
    return run(AdminCall.of("clean_up", topic).count());
  }

  /** Updates the settings that are given for one tenant. Running workers follow them. */
  public void setTenant(String topic, String subscription, String tenant, TenantOptions options) {
    run(
        AdminCall.of("set_tenant", topic, subscription)
            .with("tenant", tenant)
            .with(options.fields)
            .nothing());
  }

  /** The 100 tenants with the largest backlogs, largest first. */
  public List<TenantInfo> tenants(String topic, String subscription) {
    return run(AdminCall.of("tenants", topic, subscription).reports(TenantInfo::new));
  }

  /** The {@code limit} tenants with the largest backlogs, largest first. */
  public List<TenantInfo> tenants(String topic, String subscription, int limit) {
    return run(
        AdminCall.of("tenants", topic, subscription).with("limit", limit).reports(TenantInfo::new));
  }

  /** Like {@link #schedule(String, String, Outgoing, ScheduleOptions)}, for bytes. */
  public void schedule(String topic, String name, byte[] payload, ScheduleOptions options) {
    run(options.call(topic, name, Outgoing.of(payload)));
  }

  /** Like {@link #schedule(String, String, Outgoing, ScheduleOptions)}, for text as UTF-8. */
  public void schedule(String topic, String name, String payload, ScheduleOptions options) {
    run(options.call(topic, name, Outgoing.of(payload)));
  }

  /**
   * Has {@code item} published at each due time, by whichever client leases on the topic. Repeating
   * a name updates that schedule, and an unchanged one keeps its place. The item cannot have a
   * {@code delay}, an {@code at} or a {@code dedupId}.
   */
  public void schedule(String topic, String name, Outgoing item, ScheduleOptions options) {
    run(options.call(topic, name, item));
  }

  /** Removes a schedule. False if there was none. */
  public boolean unschedule(String topic, String name) {
    return run(AdminCall.of("unschedule", topic).with("name", name).flag());
  }

  /** Every schedule of a topic. */
  public List<ScheduleInfo> listSchedules(String topic) {
    return run(AdminCall.of("list_schedules", topic).reports(ScheduleInfo::new));
  }

  /** The first 100 dead letters. */
  public List<DeadLetter> deadLetters(String topic, String subscription) {
    return run(AdminCall.of("dead_letters", topic, subscription).deadLetters());
  }

  /** The first {@code limit} dead letters. */
  public List<DeadLetter> deadLetters(String topic, String subscription, int limit) {
    return run(
        AdminCall.of("dead_letters", topic, subscription).with("limit", limit).deadLetters());
  }

  /** The {@code limit} dead letters that follow the one whose id is {@code after}. */
  public List<DeadLetter> deadLetters(String topic, String subscription, int limit, String after) {
    return run(
        AdminCall.of("dead_letters", topic, subscription)
            .with("limit", limit)
            .with("after", after)
            .deadLetters());
  }

  /** The first 100 dead letters that match. */
  public List<DeadLetter> deadLettersMatching(
      String topic, String subscription, LetterSearch search) {
    return run(
        AdminCall.of("dead_letters", topic, subscription)
            .with("matching", search.fields)
            .deadLetters());
  }

  /** The first {@code limit} dead letters that match. */
  public List<DeadLetter> deadLettersMatching(
      String topic, String subscription, LetterSearch search, int limit) {
    return run(
        AdminCall.of("dead_letters", topic, subscription)
            .with("matching", search.fields)
            .with("limit", limit)
            .deadLetters());
  }

  /** The {@code limit} matching dead letters that follow the one whose id is {@code after}. */
  public List<DeadLetter> deadLettersMatching(
      String topic, String subscription, LetterSearch search, int limit, String after) {
    return run(
        AdminCall.of("dead_letters", topic, subscription)
            .with("matching", search.fields)
            .with("limit", limit)
            .with("after", after)
            .deadLetters());
  }

  /** Delivers every dead letter again, from the first attempt, and returns how many. */
  public long redrive(String topic, String subscription) {
    return run(AdminCall.of("redrive", topic, subscription).count());
  }

  /** Delivers these dead letters again, from the first attempt, and returns how many. */
  public long redrive(String topic, String subscription, Collection<String> ids) {
    return run(AdminCall.of("redrive", topic, subscription).with("ids", ids).count());
  }

  /** Delivers the matching dead letters again, from the first attempt, and returns how many. */
  public long redriveMatching(String topic, String subscription, LetterSearch search) {
    return run(
        AdminCall.of("redrive", topic, subscription).with("matching", search.fields).count());
  }

  /** Deletes every dead letter, and returns how many. */
  public long discardDeadLetters(String topic, String subscription) {
    return run(AdminCall.of("discard_dead_letters", topic, subscription).count());
  }

  /** Deletes these dead letters, and returns how many. */
  public long discardDeadLetters(String topic, String subscription, Collection<String> ids) {
    return run(AdminCall.of("discard_dead_letters", topic, subscription).with("ids", ids).count());
  }

  /** Deletes the matching dead letters, and returns how many. */
  public long discardDeadLettersMatching(String topic, String subscription, LetterSearch search) {
    return run(
        AdminCall.of("discard_dead_letters", topic, subscription)
            .with("matching", search.fields)
            .count());
  }

  /** The oldest 100 unsettled messages, without leasing them. */
  public List<Message> readTopic(String topic, String subscription) {
    return run(AdminCall.of("read_topic", topic, subscription).messages());
  }

  /** The oldest unsettled messages, up to the first delayed one, without leasing them. */
  public List<Message> readTopic(String topic, String subscription, int limit) {
    return run(AdminCall.of("read_topic", topic, subscription).with("limit", limit).messages());
  }

  /** Settles everything up to and including {@code offset}. It never moves back. */
  public boolean ackTopic(String topic, String subscription, long offset) {
    return run(AdminCall.of("ack_topic", topic, subscription).with("offset", offset).flag());
  }

  /** Moves a subscription, and voids its open leases. */
  public void seek(String topic, String subscription, Position to) {
    run(AdminCall.of("seek", topic, subscription).with("to", to.json).nothing());
  }

  /** Counts the messages in each state. */
  public Stats stats(String topic, String subscription) {
    return run(AdminCall.of("stats", topic, subscription).report(Stats::new));
  }

  /** Says what the first 100 unsettled messages wait for. */
  public List<Pending> pending(String topic, String subscription) {
    return run(AdminCall.of("pending", topic, subscription).reports(Pending::new));
  }

  /** Says what the first {@code limit} unsettled messages wait for. */
  public List<Pending> pending(String topic, String subscription, int limit) {
    return run(
        AdminCall.of("pending", topic, subscription).with("limit", limit).reports(Pending::new));
  }

  /** The first 100 unsettled messages with what they wait for, without leasing them. */
  public List<PendingMessage> peek(String topic, String subscription) {
    return run(AdminCall.of("peek", topic, subscription).described(PendingMessage::readAll));
  }

  /** The first {@code limit} unsettled messages with what they wait for. */
  public List<PendingMessage> peek(String topic, String subscription, int limit) {
    return run(
        AdminCall.of("peek", topic, subscription)
            .with("limit", limit)
            .described(PendingMessage::readAll));
  }

  /** The {@code limit} unsettled messages that follow the offset {@code after}. */
  public List<PendingMessage> peek(String topic, String subscription, int limit, long after) {
    return run(
        AdminCall.of("peek", topic, subscription)
            .with("limit", limit)
            .with("after", after)
            .described(PendingMessage::readAll));
  }

  /** The live consumers of a subscription, idle ones too. A killed one is gone within a minute. */
  public List<WorkerInfo> workers(String topic, String subscription) {
    return run(AdminCall.of("workers", topic, subscription).reports(WorkerInfo::new));
  }

  /** The first 100 messages of a topic's log, without a subscription or a lease. */
  public Page browse(String topic) {
    return run(AdminCall.of("browse", topic).described(Page::read));
  }

  /**
   * Reads or searches a topic's log. A search does bounded work in each call, so a page can be
   * short or empty and still have a {@link Page#next}.
   */
  public Page browse(String topic, BrowseOptions options) {
    return run(AdminCall.of("browse", topic).with(options.fields).described(Page::read));
  }

  /** The message with this id and its state on each subscription, if it is still kept. */
  public Optional<FoundMessage> getMessage(String topic, String id) {
    return run(AdminCall.of("get_message", topic).with("id", id).described(FoundMessage::read));
  }

  /**
   * Keeps a message from every subscription, present or future. A handler that has it sees {@link
   * Message#leaseLost}. True if it was still unsettled anywhere.
   */
  public boolean cancel(String topic, String id) {
    return run(AdminCall.of("cancel", topic).with("id", id).flag());
  }

  /** Ends a message's delay or backoff on one subscription. False if it was not waiting. */
  public boolean retryNow(String topic, String subscription, String id) {
    return run(AdminCall.of("retry_now", topic, subscription).with("id", id).flag());
  }

  /** Settles a message unhandled, for one subscription. False if it was not unsettled. */
  public boolean skip(String topic, String subscription, String id) {
    return run(AdminCall.of("skip", topic, subscription).with("id", id).flag());
  }

  abstract <T> T run(Call<T> call);
}
