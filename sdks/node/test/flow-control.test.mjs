import assert from "node:assert/strict";
import { InvalidArgumentError, Outgoing, RetryLater } from "ackline";
import {
  FOREVER_MS,
  finished,
  onEveryBackEnd,
  range,
  recorder,
  subscribed,
  test,
  until,
} from "./support.mjs";

const extrasOf = (message) => [message.text(), message.key, message.tenant, message.priority];

test("a generator's plain items survive a later one that has a tenant", async (t) => {
  const client = await subscribed(t);
  const large = "x".repeat(100_000);
  function* items() {
    const reused = Buffer.from("a");
    yield reused;
    yield reused.fill("b");
    yield new Outgoing(large, { key: "é", headers: { h: "v" }, dedupId: "d" });
    yield new Outgoing("d", { tenant: "åcme", priority: -4 });
    yield "e";
    yield new Outgoing("f", { key: "k" });
  }
  await client.publishBatch("t", items());
  const { messages } = await client.browse("t");
  assert.deepEqual(messages.map(extrasOf), [
    ["a", null, "", 0],
    ["b", null, "", 0],
    [large, "é", "", 0],
    ["d", null, "åcme", -4],
    ["e", null, "", 0],
    ["f", "k", "", 0],
  ]);
  assert.deepEqual(messages[2].headers, { h: "v" });
});

test("publish lays its options over those of an Outgoing", async (t) => {
  const client = await subscribed(t);
  const at = new Date(Date.now() + FOREVER_MS);
  await client.publish("t", new Outgoing("a", { tenant: "acme", priority: 1 }), {
    priority: 2,
    at,
  });
  const [waiting] = await client.peek("t", "s");
  assert.deepEqual([...extrasOf(waiting), waiting.dueAt], ["a", null, "acme", 2, at]);
});

test("what JavaScript would coerce or drop is refused, and changes nothing", async (t) => {
  const client = await subscribed(t);
  const before = await client.listSubscriptions("t");
  const publish = (options) => client.publish("t", "a", options);
  const subscribe = (options) => client.subscribe("t", "s", options);
  for (const [call, options, error] of [
    [publish, { at: Date.now() }, TypeError],
    [publish, { at: new Date(Number.NaN) }, InvalidArgumentError],
    [publish, { priority: "1" }, TypeError],
    [publish, { priority: Number.NaN }, InvalidArgumentError],
    [publish, { tenant: 0 }, TypeError],
    [publish, { tenant: "\ud800" }, InvalidArgumentError],
    [subscribe, { rate: 5 }, TypeError],
    [subscribe, { rate: {} }, TypeError],
    [subscribe, { rate: { count: 5, per: 60 } }, InvalidArgumentError],
    [subscribe, { maxLeased: Number.NaN }, InvalidArgumentError],
    [subscribe, { tenantMaxLeased: Infinity }, InvalidArgumentError],
    [subscribe, { where: { type: /order/ } }, TypeError],
    [subscribe, { where: { type: undefined } }, TypeError],
    [subscribe, { where: "type" }, TypeError],
  ]) {
    await assert.rejects(call(options), error, Object.keys(options).join());
  }
  assert.deepEqual(await client.listSubscriptions("t"), before);
  assert.equal((await client.stats("t", "s")).lag, 0);
});

test("undefined leaves a limit, null clears it, and rates are in milliseconds", async (t) => {
  const rate = { count: 5, perMs: 1500, burst: 2 };
  const client = await subscribed(t, "memory://", { maxLeased: 3, rate, tenantRate: { count: 7 } });
  await client.subscribe("t", "s", { maxLeased: null, rate: undefined });
  const [info] = await client.listSubscriptions("t");
  const tenantRate = { count: 7, perMs: 1000, burst: 1 };
  assert.deepEqual([info.maxLeased, info.rate, info.tenantRate], [null, rate, tenantRate]);

  await client.setTenant("t", "s", "acme", { maxLeased: 2, rate });
  await client.setTenant("t", "s", "acme", { maxLeased: undefined, rate: null });
  const [tenant] = await client.tenants("t", "s");
  assert.deepEqual([tenant.maxLeased, tenant.rate], [2, tenantRate]);
});

test("where takes a Map, and its names come back as they were", async (t) => {
  const names = ["event_type", "max_age", "rate", "toJSON", "__proto__"];
  const where = new Map(names.map((name) => [name, "a*"]));
  const client = await subscribed(t, "memory://", { where });
  const [info] = await client.listSubscriptions("t");
  assert.deepEqual(info.where, Object.fromEntries(names.map((name) => [name, ["a*"]])));
});

onEveryBackEnd("RetryLater is neither logged nor heard by onError", async (t, url) => {
  const logger = recorder();
  const client = await subscribed(t, url, { logger });
  await client.publish("t", "a", { tenant: "acme" });
  const heard = [];
  const putOff = async () => {
    throw new RetryLater(FOREVER_MS, { scope: "tenant" });
  };
  const consumer = await client.consume("t", "s", putOff, { onError: (it) => heard.push(it) });
  await until(async () => (await client.stats("t", "s")).delayed === 1);
  await consumer.stop();

  await client.publish("t", "b", { tenant: "acme" });
  const [first, second] = await client.peek("t", "s");
  assert.deepEqual([first.attempt, first.reason, second.waitsFor], [0, null, "tenant_retry_later"]);
  const waitMs = first.dueAt - first.publishedAt;
  assert(waitMs >= FOREVER_MS && waitMs < 2 * FOREVER_MS, `it waits ${waitMs} ms`);
  assert.deepEqual([heard, logger.lines.filter((line) => line.includes("handling"))], [[], []]);
});

test("a flatMap can raise RetryLater after it has yielded", async (t) => {
  const client = await subscribed(t);
  await client.publish("t", "a");
  const attempts = [];
  function* rows(message) {
    yield* range(3);
    if (attempts.push(message.attempt) === 1) throw new RetryLater(1);
  }
  await finished(client.pipeline("t", "s", { exitOnEmpty: true }).flatMap(rows).start());
  assert.deepEqual(attempts, [1, 1]);
});

test("a bad RetryLater is refused where it is made", () => {
  assert.throws(() => new RetryLater("30"), TypeError);
  assert.throws(() => new RetryLater(Number.NaN), InvalidArgumentError);
  assert.throws(() => new RetryLater(-1), InvalidArgumentError);
  assert.throws(() => new RetryLater(1, "tenant"), TypeError);
  assert.throws(() => new RetryLater(1, { scope: "topic" }), InvalidArgumentError);
});

test("a forwarded message keeps its tenant and priority", async (t) => {
  const client = await subscribed(t);
  await client.publishBatch("t", [
    "a",
    new Outgoing("b", { key: "k", tenant: "acme", priority: -1 }),
  ]);
  await finished(client.pipeline("t", "s", { exitOnEmpty: true }).batch().publishTo("u"));
  const { messages } = await client.browse("u");
  assert.deepEqual(messages.map(extrasOf).sort(), [
    ["a", null, "", 0],
    ["b", "k", "acme", -1],
  ]);
});
