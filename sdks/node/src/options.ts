import type { Logger } from "./logging.js";
import type { DeadLetter } from "./message.js";

/** What survives a power loss. Nothing is ever lost to a killed process. */
export type Durability = "strict" | "standard" | "relaxed";

/** A place in a topic: either end, an offset or a publish time. */
export type Position = "earliest" | "latest" | number | Date;

export interface CallOptions {
  /**
   * Rejects the call with the signal's reason. A lease gives back whatever it had claimed.
   * Any other call that has started may still take effect.
   */
  signal?: AbortSignal | undefined;
}

export interface ConnectOptions extends CallOptions {
  /** `"standard"` by default. */
  durability?: Durability | undefined;
  /** How long a call waits for the back end before it fails as `unavailable`. 30 s by default. */
  timeoutMs?: number | undefined;
  /** Gets Ackline's warnings while this client is open. `console` by default. */
  logger?: Logger | undefined;
}

/** What is left out stays as it is. */
export interface TopicOptions extends CallOptions {
  /** The age below which settled messages are kept for replay. An hour on a new topic. */
  retentionMs?: number | undefined;
  /** The age at which even unsettled messages are deleted. `null`, as on a new topic, for never. */
  maxAgeMs?: number | null | undefined;
  /** How long a `dedupId` is remembered. Five minutes on a new topic. */
  dedupWindowMs?: number | undefined;
}

/** What is left out stays as it is. */
export interface SubscribeOptions extends CallOptions {
  /** Where a new subscription begins: `"earliest"` by default. An existing one never moves. */
  start?: Position | undefined;
  /** Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription. */
  maxAttempts?: number | undefined;
  /** Whether one message per key is out at a time, in publish order. Fixed at creation. */
  ordered?: boolean | undefined;
}

export interface OutgoingOptions {
  /** Messages with one key reach an ordered subscription one at a time. */
  key?: string | null | undefined;
  headers?: Readonly<Record<string, string>> | Iterable<readonly [string, string]> | undefined;
  /** How long until the message can be leased. */
  delayMs?: number | undefined;
  /** Repeating this id within the topic's window stores nothing, and gives the first message's id. */
  dedupId?: string | null | undefined;
}

export interface PublishOptions extends OutgoingOptions, CallOptions {}

export interface ListOptions extends CallOptions {
  /** The most to return. 100 by default. */
  limit?: number | undefined;
}

export interface LeaseOptions extends ListOptions {
  /** How long the lease lasts. 30 s by default. */
  visibilityMs?: number | undefined;
  /** How long to wait for a first message. Not at all by default. */
  waitMs?: number | undefined;
}

export interface RejectOptions extends CallOptions {
  /** Why it failed, as `pending` and its dead letter will show. */
  reason?: string | undefined;
}

export interface NackOptions extends RejectOptions {
  /** How long until the message is available again. At once by default. */
  delayMs?: number | undefined;
}

export interface DeadLetterListOptions extends ListOptions {
  /** The last dead letter of the page before, or its id. */
  after?: DeadLetter | string | undefined;
}

export interface DeadLetterSelection extends CallOptions {
  /** These dead letters or ids. All of the subscription's by default. */
  ids?: Iterable<DeadLetter | string> | undefined;
}
