import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import {
  AcklineError,
  connect,
  InternalError,
  InvalidArgumentError,
  NotFoundError,
  Outgoing,
} from "ackline";
import { freshPath, program, run, subscribed, test } from "./support.mjs";

async function allReject(calls, expected) {
  for (const call of calls) await assert.rejects(call(), expected, String(call));
}

test("an error has its class, its code and the caller's stack", async (t) => {
  const client = await subscribed(t);
  async function misspell() {
    await client.stats("t", "misspelt");
  }
  const error = await misspell().catch((error) => error);
  assert(error instanceof NotFoundError && error instanceof AcklineError);
  assert.deepEqual(
    [error.name, error.code, error.retryable, error.maybeApplied, "cause" in error],
    ["NotFoundError", "not_found", false, false, false],
  );
  assert.match(error.stack, /^NotFoundError: .*misspelt.*at async misspell /s);
});

test("an error keeps what the driver said", async () => {
  const path = freshPath();
  writeFileSync(path, "once upon a time ".repeat(100));
  const { cause } = await connect(path).catch((error) => error);
  assert(cause instanceof Error);
  assert.match(cause.message, /not a database/);
});

test("a result that cannot be converted fails only its own call", async (t) => {
  assert.deepEqual(await run(t, program("breaks-an-event.mjs"), "conversion"), ["ok internal ok"]);
});

test("a console that throws loses no result", async (t) => {
  const lines = await run(t, program("breaks-an-event.mjs"), "console");
  assert.deepEqual(lines.toSorted(), ["no warnings allowed", "ok not_found ok"]);
});

test("a panic becomes an error, and the client goes on", async (t) => {
  const client = await subscribed(t);
  await assert.rejects(client[Symbol.for("ackline.panic")](), InternalError);
  assert.equal((await client.stats("t", "s")).lag, 0);
});

test("a lone surrogate is refused wherever text goes", async (t) => {
  const client = await subscribed(t);
  await client.publish("t", "x");
  const [message] = await client.leaseTopic("t", "s");
  for (const lone of ["a\ud800", "\udc00b"]) {
    const calls = [
      () => connect(lone),
      () => client.publish(lone, "x"),
      () => client.publish("t", lone),
      () => client.publish("t", "x", { key: lone }),
      () => client.publish("t", "x", { dedupId: lone }),
      () => client.publish("t", "x", { headers: { [lone]: "x" } }),
      () => client.publish("t", "x", { headers: { x: lone } }),
      () => client.subscribe("t", lone),
      () => client.leaseTopic(lone, "s"),
      () => client.leaseTopic("t", lone),
      () => client.ackAndPublish(message, lone, ["x"]),
      () => client.redrive("t", "s", { ids: [lone] }),
      () => message.nack({ reason: lone }),
      () => message.reject({ reason: lone }),
    ];
    await allReject(calls, { code: "invalid_argument", message: /surrogate/ });
  }
  const { lag, leased } = await client.stats("t", "s");
  assert.deepEqual({ lag, leased }, { lag: 1, leased: 1 });
});

test("an unknown option is refused", async (t) => {
  const client = await subscribed(t);
  const calls = [
    () => connect("memory://", { wait: 1 }),
    () => client.publish("t", "x", { wait: 1 }),
    () => client.leaseTopic("t", "s", { wait: 1 }),
    () => client.stats("t", "s", { wait: 1 }),
    () => client.ackMessages([], { wait: 1 }),
    async () => new Outgoing("x", { wait: 1 }),
  ];
  await allReject(calls, { code: "invalid_argument", message: /unknown option "wait"/ });
});

test("a wrong type rejects, and is never coerced", async (t) => {
  const client = await subscribed(t);
  const calls = [
    () => connect({ url: "memory://" }),
    () => connect("memory://", { logger: console.log }),
    () => client.publish(7, "x"),
    () => client.publish("t", "x", { headers: { count: 1 } }),
    () => client.publish("t", "x", { headers: ["ab"] }),
    () => client.publishBatch("t", "letters"),
    () => client.publishBatch("t", Buffer.from("bytes")),
    () => client.leaseTopic("t", "s", 10),
    () => client.leaseTopic("t", "s", { waitMs: "10" }),
    () => client.leaseTopic("t", "s", { signal: new AbortController() }),
    () => client.subscribe("t", "s", { ordered: "yes" }),
    () => client.ackMessage(undefined),
    () => client.discardDeadLetters("t", "s", []),
    () => client.discardDeadLetters("t", "s", { ids: "one" }),
  ];
  await allReject(calls, TypeError);
});

test("a number that is not finite reaches the core, which refuses it", async (t) => {
  const client = await subscribed(t);
  for (const bad of [Number.NaN, Number.POSITIVE_INFINITY, -1]) {
    const calls = [
      () => connect("memory://", { timeoutMs: bad }),
      () => connect("memory://", { poolSize: bad }),
      () => client.createTopic("t", { maxAgeMs: bad }),
      () => client.publish("t", "x", { delayMs: bad }),
      () => client.leaseTopic("t", "s", { limit: bad }),
      () => client.leaseTopic("t", "s", { waitMs: bad }),
      () => client.seek("t", "s", bad),
    ];
    await allReject(calls, InvalidArgumentError);
  }
  await assert.rejects(client.seek("t", "s", new Date("never")), InvalidArgumentError);
});

test("one call settles messages and receipts of several subscriptions, in order", async (t) => {
  const client = await subscribed(t);
  await client.subscribe("t", "other");
  await client.publishBatch("t", ["a", "b", "c", "d"]);
  const [mine, theirs] = [await client.leaseTopic("t", "s"), await client.leaseTopic("t", "other")];
  await mine[1].ack();
  const mixed = [mine[0], mine[1], theirs[0].receipt, mine[2], theirs[1], theirs[2]];
  assert.deepEqual(await client.ackMessages(mixed), [true, false, true, true, true, true]);
  const [read] = await client.readTopic("t", "s");
  await assert.rejects(client.ackMessages([mine[3], read]), /has no receipt/);
  assert.deepEqual(await client.ackMessages([theirs[3], mine[3]]), [true, true]);
});

test("an endless batch is refused", async (t) => {
  const client = await subscribed(t);
  function* endless(payload) {
    for (;;) yield payload;
  }
  await assert.rejects(client.publishBatch("t", endless(Buffer.alloc(1 << 20))), {
    code: "too_large",
  });
});

test("two receipts in one string settle neither", async (t) => {
  const client = await subscribed(t);
  await client.publishBatch("t", ["a", "b"]);
  const receipts = (await client.leaseTopic("t", "s")).map((message) => message.receipt);
  await assert.rejects(client.ackMessage(receipts.join("\n")), InvalidArgumentError);
  assert.deepEqual(await client.ackMessages(receipts), [true, true]);
});
