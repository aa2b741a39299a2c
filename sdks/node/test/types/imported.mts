// Compiled against the package's declarations, as a user's project would be. It is never run.

import {
  AcklineError,
  type Adapter,
  Client,
  type Consumer,
  connect,
  type ErrorCode,
  type Message,
  Outgoing,
  RetryLater,
  type Stats,
} from "ackline";
import { client as required } from "./required.cjs";

await using client: Client = await connect("memory://", { logger: console, poolSize: 2 });
export const sameClass: Client = await required;
// @ts-expect-error: only `connect` makes a client
new Client();
export const ids: string[] = await client.publishBatch("t", ["a", { b: 1 }, new Outgoing(2)]);
export const stats: Stats = await client.stats("t", "s", { signal: AbortSignal.timeout(1) });

for (const message of await client.leaseTopic("t", "s", { waitMs: 10 })) {
  const order = message.json<{ total: number }>();
  await client.publish("u", order.total, { key: message.key, headers: message.headers });
  // @ts-expect-error: a message cannot be changed
  message.offset = 1;
}
await client.redrive("t", "s", { ids: await client.deadLetters("t", "s") });

export function codeOf(error: unknown): ErrorCode | undefined {
  return error instanceof AcklineError ? error.code : undefined;
}

export function isInDoubt(error: AcklineError): boolean {
  return error.maybeApplied;
}

// @ts-expect-error: durations end in Ms
await client.leaseTopic("t", "s", { wait: 10 });
// @ts-expect-error: not a durability
await connect("memory://", { durability: "best" });
// @ts-expect-error: not a payload
await client.publish("t", undefined);

client.consume("t", "s", (message) => message.offset, { ackMode: "manual" });
client.consume("t", "s", (batch) => batch.length, {
  batchSize: 10,
  onError: (_error, batch) => batch.map((message) => message.id),
});
// @ts-expect-error: with a batchSize the handler gets arrays
client.consume("t", "s", (message: Message) => message.offset, { batchSize: 10 });

for await (const message of client.messages("t", "s")) await message.ack();

export const consumer: Consumer = await client
  .pipeline("t", "s")
  .flatMap(async function* (message) {
    yield* [message.text(), null];
  })
  .filter((line) => line !== null)
  .branch(
    (lines) => lines.map(async (line) => line.length),
    (lines) => lines.map((line) => line.trim()),
    (lines) => lines.sink((line) => line.trim()),
  )
  .batch({ size: 2 })
  .sink((records) => {
    records satisfies (number | string)[];
    // @ts-expect-error: the branches' outputs merge
    records satisfies number[];
  });

client.consume("t", "s", (message) => message.id, { onError: (_error, message) => message.id });

await client.subscribe("t", "s", {
  where: { type: ["a", "b"] },
  rate: { count: 5 },
  maxLeased: null,
});
for (const { name, rate, where } of await client.listSubscriptions("t")) {
  rate?.perMs satisfies number | undefined;
  await client.subscribe("u", name, { rate, where });
}
// @ts-expect-error: durations end in Ms
await client.setTenant("t", "s", "acme", { rate: { count: 5, per: 60 } });
// @ts-expect-error: not a scope
new RetryLater(10, { scope: "topic" });
// @ts-expect-error: a time is a Date
await client.publish("t", "a", { at: Date.now() });
// @ts-expect-error: a schedule needs its times
await client.schedule("t", "nightly", "a");

const { next } = await client.browse("t", { start: new Date() });
if (next !== null) await client.browse("t", { start: next });
// @ts-expect-error: at the end there is no next page
await client.browse("t", { start: next });

for (const waiting of await client.peek("t", "s")) {
  const found = await client.getMessage("t", waiting);
  found?.states.s?.deadAt?.getTime();
  if (waiting.waitsFor === "tenant_rate") await client.skip("t", "s", waiting.id);
}

const tx: Adapter = { dialect: "sqlite", run: ({ isQuery, params }) => (isQuery ? [params] : 1) };
await connect("memory://", { outbox: async () => tx, inboxRetentionMs: 1000 });
(await client.publish("t", "a", { key: "k", tx })) satisfies string;
(await client.ackMessages([], { tx })) satisfies boolean[];
(await client.outboxStats()).oldestAgeMs satisfies number | null;
// @ts-expect-error: only an ack can join a transaction
await client.nackMessage("receipt", { tx });
