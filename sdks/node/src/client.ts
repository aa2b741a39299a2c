import { fileURLToPath } from "node:url";
import * as check from "./check.js";
import { Connection } from "./connection.js";
import { Consumer } from "./consumer.js";
import { port } from "./dispatch.js";
import { MessageIterator } from "./iterator.js";
import { position, reply } from "./json.js";
import type { Logger } from "./logging.js";
import {
  type DeadLetter,
  Message,
  type PackedLetter,
  unpackDeadLetters,
  unpackMessages,
} from "./message.js";
import type {
  BatchConsumeOptions,
  CallOptions,
  ConnectOptions,
  ConsumeOptions,
  DeadLetterListOptions,
  DeadLetterSelection,
  LeaseOptions,
  ListOptions,
  MessagesOptions,
  NackOptions,
  PipelineOptions,
  Position,
  PublishOptions,
  RejectOptions,
  TopicOptions,
} from "./options.js";
import type { Outgoing, Payload } from "./outgoing.js";
import { packItems, packOne } from "./pack.js";
import { Pipeline } from "./pipeline.js";
import { consumePlan, messagesPlan, type Plan, pipelinePlan, withStages } from "./plan.js";
import type { Capability, Pending, Stats, TopicInfo } from "./reports.js";
import { packReceipts } from "./settler.js";
import {
  SUBSCRIBE_OPTIONS,
  type SubscribeOptions,
  type SubscriptionInfo,
} from "./subscriptions.js";

const ID_DIGITS = 32;

/**
 * Opens a back end, and sets it up on first use.
 *
 * @param url A file's path or a URL. By default `ACKLINE_URL`, else the file `ackline.db`.
 */
export async function connect(
  url?: string | URL | null,
  options?: ConnectOptions,
): Promise<Client> {
  const given = check.options(options, "durability", "timeoutMs", "poolSize", "logger");
  const request = {
    url: check.optional(check.text, "url", url instanceof URL ? urlText(url) : url),
    durability: check.optional(check.text, "durability", given.durability),
    timeout: check.optional(check.seconds, "timeoutMs", given.timeoutMs),
    pool_size: check.optional(check.number, "poolSize", given.poolSize),
  };
  const logger = check.optional(checkLogger, "logger", given.logger);
  return new Client(await Connection.open(request, logger, given.signal));
}

/**
 * A connection to one back end. Calls may overlap, and an idle client keeps no process alive.
 *
 * The settling calls take a message or its receipt. They give `true` once the back end has
 * confirmed the effect, and `false` when the delivery is no longer the caller's.
 */
export class Client implements AsyncDisposable {
  readonly #connection: Connection;

  /** Only Ackline makes these. */
  constructor(...internal: never);
  /** @internal */
  constructor(connection: Connection);
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Creates a topic or updates its settings. `publish` and `subscribe` create one too. */
  async createTopic(topic: string, options?: TopicOptions): Promise<void> {
    const given = check.options(options, "retentionMs", "maxAgeMs", "dedupWindowMs");
    const { maxAgeMs } = given;
    const fields = {
      ...named(topic),
      retention: check.optional(check.seconds, "retentionMs", given.retentionMs),
      max_age: maxAgeMs === null ? null : check.optional(check.seconds, "maxAgeMs", maxAgeMs),
      dedup_window: check.optional(check.seconds, "dedupWindowMs", given.dedupWindowMs),
    };
    await this.#connection.ask("create_topic", fields, given.signal);
  }

  /** Deletes a topic with its messages and subscriptions. False if there was none. */
  async deleteTopic(topic: string, options?: CallOptions): Promise<boolean> {
    return this.#ask("delete_topic", named(topic), options);
  }

  /** Creates a subscription or updates its settings. */
  async subscribe(topic: string, subscription: string, options?: SubscribeOptions): Promise<void> {
    const settings = SUBSCRIBE_OPTIONS.encode(options);
    const fields = { ...address(topic, subscription), ...settings };
    await this.#connection.ask("subscribe", fields, options?.signal);
  }

  /** Removes all of a subscription's state. False if there was none. */
  async unsubscribe(topic: string, subscription: string, options?: CallOptions): Promise<boolean> {
    return this.#ask("unsubscribe", address(topic, subscription), options);
  }

  /** Makes leases empty until `resume`. Messages accumulate. */
  async pause(topic: string, subscription: string, options?: CallOptions): Promise<void> {
    await this.#ask("pause", address(topic, subscription), options);
  }

  /** Ends a `pause`. */
  async resume(topic: string, subscription: string, options?: CallOptions): Promise<void> {
    await this.#ask("resume", address(topic, subscription), options);
  }

  /** Every topic, with its settings. */
  async listTopics(options?: CallOptions): Promise<TopicInfo[]> {
    return this.#ask("list_topics", {}, options);
  }

  /** A topic's subscriptions, with their settings. */
  async listSubscriptions(topic: string, options?: CallOptions): Promise<SubscriptionInfo[]> {
    const { signal } = check.options(options);
    const list = await this.#connection.request<string>("list_subscriptions", named(topic), signal);
    return reply(list, SUBSCRIBE_OPTIONS.durations);
  }

  /** What this back end can do. */
  async capabilities(options?: CallOptions): Promise<Set<Capability>> {
    return new Set(await this.#ask<Capability[]>("capabilities", {}, options));
  }

  /** Deletes now what retention allows, and counts it. Clients also do this by themselves. */
  async cleanUp(topic: string, options?: CallOptions): Promise<number> {
    return this.#ask("clean_up", named(topic), options);
  }

  /** Stores a message and gives its id. Publishes to one topic keep the order of the calls. */
  async publish(topic: string, payload: Payload, options?: PublishOptions): Promise<string> {
    const given = check.options(options, "key", "headers", "delayMs", "dedupId");
    return await this.#publish(topic, packOne(payload, given), given);
  }

  /** Stores the items and gives their ids. On a log store it is all or none. */
  async publishBatch(
    topic: string,
    items: Iterable<Payload | Outgoing>,
    options?: CallOptions,
  ): Promise<string[]> {
    const given = check.options(options);
    return splitIds(await this.#publish(topic, packItems(items), given));
  }

  /** Takes messages that nobody else on the subscription gets until their deadline. */
  async leaseTopic(
    topic: string,
    subscription: string,
    options?: LeaseOptions,
  ): Promise<Message[]> {
    const given = check.options(options, "limit", "visibilityMs", "waitMs");
    return await this.#connection.lease(given.signal, (ticket, handle) =>
      port.lease(
        ticket,
        handle,
        check.text("topic", topic),
        check.text("subscription", subscription),
        check.optional(check.number, "limit", given.limit),
        check.optional(check.seconds, "visibilityMs", given.visibilityMs),
        check.optional(check.seconds, "waitMs", given.waitMs),
      ),
    );
  }

  /** Done: the message is not delivered again. */
  ackMessage(message: Message | string, options?: CallOptions): Promise<boolean> {
    return this.#connection.settler.ack(message, options);
  }

  /** Makes the message available again, and spends the attempt. */
  nackMessage(message: Message | string, options?: NackOptions): Promise<boolean> {
    return this.#connection.settler.nack(message, options);
  }

  /** Makes the message a dead letter now. */
  rejectMessage(message: Message | string, options?: RejectOptions): Promise<boolean> {
    return this.#connection.settler.reject(message, options);
  }

  /** Makes the lease end `visibilityMs` from now. */
  extendMessage(
    message: Message | string,
    visibilityMs: number,
    options?: CallOptions,
  ): Promise<boolean> {
    return this.#connection.settler.extend(message, visibilityMs, options);
  }

  /** Makes the message available at once, and gives the attempt back. */
  releaseMessage(message: Message | string, options?: CallOptions): Promise<boolean> {
    return this.#connection.settler.release(message, options);
  }

  /** Acks any number of messages, with one result each. */
  ackMessages(messages: Iterable<Message | string>, options?: CallOptions): Promise<boolean[]> {
    return this.#connection.settler.ackAll(messages, options);
  }

  /** Nacks any number of messages, with one result each. */
  nackMessages(messages: Iterable<Message | string>, options?: NackOptions): Promise<boolean[]> {
    return this.#connection.settler.nackAll(messages, options);
  }

  /** The acks and the publish both happen, or neither does and the result is false. */
  async ackAndPublish(
    messages: Message | string | Iterable<Message | string>,
    topic: string,
    items: Iterable<Payload | Outgoing>,
    options?: CallOptions,
  ): Promise<boolean> {
    const { signal } = check.options(options);
    // A copy, because the items are packed next.
    const receipts = Buffer.from(
      packReceipts(check.isCollection(messages) ? messages : [messages]),
    );
    const outcome = await this.#connection.call(signal, (ticket, handle) =>
      port.ackAndPublish(ticket, handle, receipts, check.text("topic", topic), packItems(items)),
    );
    return outcome === "1";
  }

  /** Starts calling `handler` with arrays of messages. Otherwise it is like the plain form. */
  consume(
    topic: string,
    subscription: string,
    handler: (messages: Message[]) => unknown,
    options: BatchConsumeOptions,
  ): Promise<Consumer>;
  /**
   * Starts calling `handler` with each message, and renews the leases meanwhile.
   * The consumer keeps the process alive until it ends.
   */
  consume(
    topic: string,
    subscription: string,
    handler: (message: Message) => unknown,
    options?: ConsumeOptions,
  ): Promise<Consumer>;
  async consume(
    topic: string,
    subscription: string,
    handler: (input: never) => unknown,
    options?: ConsumeOptions<never> | BatchConsumeOptions,
  ): Promise<Consumer> {
    return this.#start(consumePlan(address(topic, subscription), handler, options));
  }

  /** Yields messages, and renews each one's lease until it is settled. It never acks by itself. */
  messages(topic: string, subscription: string, options?: MessagesOptions): MessageIterator {
    return new MessageIterator(
      this.#connection,
      messagesPlan(address(topic, subscription), options),
    );
  }

  /** Begins to describe stages. A message is acked once every record made from it is written. */
  pipeline(topic: string, subscription: string, options?: PipelineOptions): Pipeline<Message> {
    const plan = pipelinePlan(address(topic, subscription), options);
    return new Pipeline([], (stages) => this.#start(withStages(plan, stages)));
  }

  /** One page of the messages that the subscription gave up on. */
  async deadLetters(
    topic: string,
    subscription: string,
    options?: DeadLetterListOptions,
  ): Promise<DeadLetter[]> {
    const given = check.options(options, "limit", "after");
    const after = check.optional(messageId, "after", given.after);
    const fields = { ...listing(topic, subscription, given), after };
    const packed = await this.#connection.request<PackedLetter[]>(
      "dead_letters",
      fields,
      given.signal,
    );
    return unpackDeadLetters(this.#connection.settler, packed);
  }

  /** Delivers dead letters again, to this subscription only and from attempt 1. Counts them. */
  async redrive(
    topic: string,
    subscription: string,
    options?: DeadLetterSelection,
  ): Promise<number> {
    return this.#askAboutDead("redrive", address(topic, subscription), options);
  }

  /** Deletes dead letters, and counts them. */
  async discardDeadLetters(
    topic: string,
    subscription: string,
    options?: DeadLetterSelection,
  ): Promise<number> {
    return this.#askAboutDead("discard_dead_letters", address(topic, subscription), options);
  }

  /** The oldest unsettled messages, without leasing them. Settle them with `ackTopic`. */
  async readTopic(topic: string, subscription: string, options?: ListOptions): Promise<Message[]> {
    const given = check.options(options, "limit");
    const fields = listing(topic, subscription, given);
    const packed = await this.#connection.request<Buffer>("read_topic", fields, given.signal);
    return unpackMessages(this.#connection.settler, packed);
  }

  /** Settles everything up to and including `offset`. It never moves back. */
  async ackTopic(
    topic: string,
    subscription: string,
    offset: number,
    options?: CallOptions,
  ): Promise<boolean> {
    const fields = { ...address(topic, subscription), offset: check.number("offset", offset) };
    return this.#ask("ack_topic", fields, options);
  }

  /** Moves the subscription, and voids its open leases. */
  async seek(
    topic: string,
    subscription: string,
    to: Position,
    options?: CallOptions,
  ): Promise<void> {
    await this.#ask("seek", { ...address(topic, subscription), to: position("to", to) }, options);
  }

  /** Counts the subscription's messages by state. */
  async stats(topic: string, subscription: string, options?: CallOptions): Promise<Stats> {
    return this.#ask("stats", address(topic, subscription), options);
  }

  /** Says why the oldest unsettled messages are where they are. */
  async pending(topic: string, subscription: string, options?: ListOptions): Promise<Pending[]> {
    const given = check.options(options, "limit");
    return this.#connection.ask("pending", listing(topic, subscription, given), given.signal);
  }

  /**
   * Lets the calls already made finish, drains consumers, ends waiting leases and frees the
   * connection. Later calls fail as `closed`. Open leases last until their deadlines.
   * Inside one of its own handlers it cannot wait for that, and resolves once it has begun.
   */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal Lets the tests show that a panic becomes an error. */
  [Symbol.for("ackline.panic")](): Promise<void> {
    return this.#ask("panic", {});
  }

  async #start(plan: Plan): Promise<Consumer> {
    // The core starts a consumer without I/O, so a wrong name would otherwise show only later.
    await this.#connection.ask("stats", plan.address, plan.signal);
    return new Consumer(this.#connection, plan);
  }

  #ask<T>(call: string, fields: object, options?: CallOptions): Promise<T> {
    return this.#connection.ask(call, fields, check.options(options).signal);
  }

  #askAboutDead(call: string, fields: object, options?: DeadLetterSelection): Promise<number> {
    const given = check.options(options, "ids");
    const ids = check.optional(messageIds, "ids", given.ids);
    return this.#connection.ask(call, { ...fields, ids }, given.signal);
  }

  #publish(topic: string, items: Buffer, { signal }: CallOptions): Promise<string> {
    return this.#connection.call(signal, (ticket, handle) =>
      port.publish(ticket, handle, check.text("topic", topic), items),
    );
  }
}

function splitIds(digits: string): string[] {
  const ids: string[] = [];
  for (let at = 0; at < digits.length; at += ID_DIGITS) ids.push(digits.slice(at, at + ID_DIGITS));
  return ids;
}

function urlText(url: URL): string {
  return url.protocol === "file:" ? fileURLToPath(url) : url.href;
}

function checkLogger(name: string, logger: Logger): Logger {
  if (typeof logger.warn === "function" && typeof logger.error === "function") return logger;
  throw check.wrongType(name, "an object with warn and error methods", logger);
}

function named(topic: string): object {
  return { topic: check.text("topic", topic) };
}

function address(topic: string, subscription: string): object {
  return { ...named(topic), subscription: check.text("subscription", subscription) };
}

function listing(topic: string, subscription: string, { limit }: ListOptions): object {
  return { ...address(topic, subscription), limit: check.optional(check.number, "limit", limit) };
}

function messageId(name: string, letter: DeadLetter | string): string {
  if (letter instanceof Message) return letter.id;
  if (typeof letter === "string") return letter;
  throw check.wrongType(name, "a dead letter or its id", letter);
}

function messageIds(name: string, letters: Iterable<DeadLetter | string>): string[] {
  return Array.from(check.collection(name, letters), (letter) =>
    messageId(`each of ${name}`, letter),
  );
}
