import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { DeadLetter, InvalidArgumentError, Message, Outgoing } from "ackline";
import { FOREVER_MS, freshPath, range, subscribed, test } from "./support.mjs";

async function roundTrip(t, items) {
  const client = await subscribed(t);
  await client.publishBatch("t", items);
  return client.leaseTopic("t", "s", { limit: 10_000 });
}

test("bytes go as they are, from any view", async (t) => {
  const all = Uint8Array.from(range(256));
  const items = [all, all.buffer, Buffer.from(all).subarray(3, 5), new DataView(all.buffer, 9, 2)];
  const messages = await roundTrip(t, [
    ...items,
    new Uint16Array(all.buffer, 2, 1),
    Buffer.alloc(0),
  ]);
  const payloads = messages.map((message) => [...message.payload]);
  assert.deepEqual(payloads, [range(256), range(256), [3, 4], [9, 10], [2, 3], []]);
});

test("text goes as UTF-8 and other values as JSON", async (t) => {
  const texts = ["", "\ufeffmark", "\0 🫖 שלום \ufffd", "é".repeat(100_000)];
  const values = [{ a: [1, null], b: "🫖" }, {}, [], 0, 1.5, true, null];
  const messages = await roundTrip(t, [...texts, ...values]);
  const read = messages.map((message, at) => (at < texts.length ? message.text() : message.json()));
  assert.deepEqual(read, [...texts, ...values]);
});

test("a payload that cannot be decoded fails alone", async (t) => {
  const [binary, prose, good] = await roundTrip(t, [Buffer.from([0xff]), "prose", 7]);
  assert.throws(() => binary.text(), InvalidArgumentError);
  assert.throws(() => binary.json(), InvalidArgumentError);
  assert.throws(() => prose.json(), InvalidArgumentError);
  assert.equal(good.json(), 7);
});

test("values that JSON would lose are refused, with their whole batch", async (t) => {
  const client = await subscribed(t);
  const [message] = await roundTrip(t, ["x"]);
  const lossy = [
    undefined,
    () => {},
    1n,
    Number.NaN,
    new Map([[1, 2]]),
    Promise.resolve(1),
    message,
  ];
  for (const payload of lossy) {
    await assert.rejects(client.publishBatch("t", ["fine", payload]), TypeError);
  }
  assert.equal((await client.stats("t", "s")).lag, 0);
});

test("a payload is copied at the call, even if its toJSON publishes too", async (t) => {
  const client = await subscribed(t);
  const reused = Buffer.from("a");
  const calls = [client.publish("t", reused)];
  reused.write("z");
  const nesting = { toJSON: () => calls.push(client.publish("t", "inner")) };
  await Promise.all([client.publishBatch("t", ["outer", nesting]), ...calls]);
  const texts = (await client.leaseTopic("t", "s")).map((message) => message.text());
  assert.deepEqual(texts, ["a", "inner", "outer", "2"]);
});

test("overlapping publishes keep the order of the calls", async (t) => {
  const client = await subscribed(t, freshPath());
  const ids = await Promise.all(range(2000).map((number) => client.publish("t", number)));
  const messages = await client.leaseTopic("t", "s", { limit: 2000 });
  assert.deepEqual(
    messages.map((message) => [message.json(), message.id]),
    [...ids.entries()],
  );
});

test("a message shows what was published", async (t) => {
  const client = await subscribed(t);
  const headers = JSON.parse('{"__proto__": "kept", "": "", "🫖": "\\u0000"}');
  const before = Date.now();
  const id = await client.publish("t", new Outgoing("x", { key: "" }), { headers });
  await client.publishBatch("t", new Set([new Outgoing("y", { headers: new Map([["a", "b"]]) })]));
  const [first, second] = await client.leaseTopic("t", "s", { visibilityMs: 50_000 });
  assert.deepEqual(
    [first.id, first.topic, first.subscription, first.partition, first.offset, first.attempt],
    [id, "t", "s", 0, 0, 1],
  );
  assert.deepEqual([first.key, first.headers], ["", headers]);
  assert.deepEqual([second.key, second.headers], [null, { a: "b" }]);
  assert(before <= first.publishedAt && first.publishedAt <= Date.now());
  assert(before + 50_000 <= first.deadline && first.deadline <= Date.now() + 50_000);
  assert.match(inspect(first), /^Message {\s+id: '\w+',\s+topic: 't'/);
});

test("the deadline follows an extend that succeeds, and only that", async (t) => {
  const [message, neighbour] = await roundTrip(t, ["a", "b"]);
  const granted = message.deadline;
  const before = Date.now();
  assert.equal(await message.extend(FOREVER_MS), true);
  const extended = message.deadline;
  assert(before + FOREVER_MS <= extended && extended <= Date.now() + FOREVER_MS);
  assert.deepEqual(neighbour.deadline, granted);
  await message.ack();
  assert.equal(await message.extend(1000), false);
  assert.deepEqual(message.deadline, extended);
});

test("dead letters read like messages, and stand for their ids", async (t) => {
  const client = await subscribed(t);
  await client.publishBatch("t", range(3));
  for (const message of await client.leaseTopic("t", "s")) await message.reject({ reason: "bad" });
  const [first] = await client.deadLetters("t", "s", { limit: 1 });
  assert(first instanceof DeadLetter && first instanceof Message && first.deadAt instanceof Date);
  assert.deepEqual(
    [first.json(), first.reason, first.receipt, first.deadline],
    [0, "bad", null, null],
  );
  await assert.rejects(first.ack(), InvalidArgumentError);
  const rest = await client.deadLetters("t", "s", { after: first });
  assert.equal(await client.redrive("t", "s", { ids: [] }), 0);
  assert.equal(await client.redrive("t", "s", { ids: [first, rest[0].id] }), 2);
  assert.equal(await client.discardDeadLetters("t", "s", { ids: rest }), 1);
});

test("reports use camel case, milliseconds and dates", async (t) => {
  const client = await subscribed(t);
  await client.createTopic("t", { retentionMs: 1100, maxAgeMs: FOREVER_MS, dedupWindowMs: 0 });
  await client.createTopic("t", { maxAgeMs: undefined });
  const topic = {
    name: "t",
    retentionMs: 1100,
    maxAgeMs: FOREVER_MS,
    dedupWindowMs: 0,
    nextOffset: 0,
  };
  assert.deepEqual(await client.listTopics(), [topic]);
  await client.createTopic("t", { maxAgeMs: null });
  assert.deepEqual(await client.listTopics(), [{ ...topic, maxAgeMs: null }]);
  await client.publish("t", "x");
  const [message] = await client.leaseTopic("t", "s");
  assert.deepEqual((await client.pending("t", "s"))[0].dueAt, message.deadline);
  await client.seek("t", "s", message.publishedAt);
  assert.equal((await client.stats("t", "s")).ready, 1);
  assert((await client.capabilities()).has("seek"));
});

test("a file URL names a SQLite file", async (t) => {
  const path = `${freshPath()} %.db`;
  await subscribed(t, pathToFileURL(path));
  assert(existsSync(path));
});
