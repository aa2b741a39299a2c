// What the calls that find messages give. None of these messages is leased.

import { Batch } from "./batch.js";
import { report } from "./json.js";
import { Message } from "./message.js";
import type { Limit, MessageState, Pending, PendingState } from "./reports.js";
import type { Settler } from "./settler.js";

/** One page of `browse`. A search does bounded work, so even an empty page may have a `next`. */
export interface Page {
  /** Their `subscription` is empty, and their `attempt` is 0. */
  messages: Message[];
  /** The `start` of the next page. `null` at the end of the log. */
  next: string | null;
}

/** A message with what has become of it. Its `subscription` is empty, and its `attempt` is 0. */
export class FoundMessage extends Message {
  /** By the name of each of the topic's subscriptions. */
  readonly states: Readonly<Record<string, MessageState>>;

  /** Only Ackline makes these. */
  constructor(...internal: never);
  /** @internal */
  constructor(settler: Settler, batch: Batch, start: number, states: FoundMessage["states"]);
  constructor(settler: Settler, batch: Batch, start: number, states: FoundMessage["states"]) {
    super(settler, batch, start);
    this.states = states;
  }
}

/** An unsettled message with what `pending` tells of it. Its `attempt` counts those so far. */
export class PendingMessage extends Message {
  readonly state: PendingState;
  /** `host:pid` of the process that has it leased. */
  readonly holder: string | null;
  /** When its lease or delay ends. */
  readonly dueAt: Date | null;
  /** Why its last attempt failed. */
  readonly reason: string | null;
  /** More about that failure: its stack trace, and the worker. */
  readonly detail: string | null;
  /** The limit that holds it back, if it is ready and one does. */
  readonly waitsFor: Limit | null;

  /** Only Ackline makes these. */
  constructor(...internal: never);
  /** @internal */
  constructor(settler: Settler, batch: Batch, start: number, pending: Pending);
  constructor(settler: Settler, batch: Batch, start: number, pending: Pending) {
    super(settler, batch, start);
    this.state = pending.state;
    this.holder = pending.holder;
    this.dueAt = pending.dueAt;
    this.reason = pending.reason;
    this.detail = pending.detail;
    this.waitsFor = pending.waitsFor;
  }
}

/** @internal */
export function unpackPage(settler: Settler, packed: Buffer): Page {
  const [next, batch] = described<string | null>(packed);
  return { messages: batch.map((start) => new Message(settler, batch, start)), next };
}

/** @internal */
export function unpackFound(settler: Settler, packed: Buffer): FoundMessage | null {
  const [raw, batch] = described<object | null>(packed);
  const pairs = Object.entries(raw ?? {}).map(([name, state]) => [name, report(state)]);
  const states = Object.fromEntries(pairs);
  return batch.map((start) => new FoundMessage(settler, batch, start, states))[0] ?? null;
}

/** @internal */
export function unpackPending(settler: Settler, packed: Buffer): PendingMessage[] {
  const [raw, batch] = described<object[]>(packed);
  const starts = batch.map((start) => start);
  return starts.map(
    (start, at) => new PendingMessage(settler, batch, start, report(raw[at]) as Pending),
  );
}

/** Splits the `described` layout of core/bridge/src/wire.rs. */
function described<About>(packed: Buffer): [About, Batch] {
  const end = 4 + packed.readUInt32LE(0);
  return [JSON.parse(packed.toString(undefined, 4, end)), new Batch(packed.subarray(end))];
}
