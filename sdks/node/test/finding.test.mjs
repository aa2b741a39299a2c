import assert from "node:assert/strict";
import { inspect } from "node:util";
import { FoundMessage, InvalidArgumentError, Message, Outgoing, Reject } from "ackline";
import { FOREVER_MS, finished, onEveryBackEnd, recorder, subscribed, test } from "./support.mjs";

/** Lets `handler` fail on one message, and gives the dead letter and the log. */
async function failOnce(t, handler, { url, key, ...options } = {}) {
  const logger = recorder();
  const client = await subscribed(t, url, { logger, maxAttempts: 1 });
  await client.publish("t", "a", { key });
  await finished(client.consume("t", "s", handler, { exitOnEmpty: true, ...options }));
  const [letter] = await client.deadLetters("t", "s");
  return { letter, log: logger.lines.join("\n") };
}

const throwing = (thrown) => () => {
  throw thrown;
};

onEveryBackEnd("a detail has every cause's stack, and no other property", async (t, url) => {
  function callGateway() {
    const refused = new AggregateError([new RangeError("first"), "second"], "no route");
    const timeout = new Error("timed out", { cause: new Error("deep", { cause: refused }) });
    throw Object.assign(new TypeError("unpaid", { cause: timeout }), { token: "hunter2" });
  }
  const { letter } = await failOnce(t, callGateway, { url });
  assert.equal(letter.reason, "TypeError: unpaid");
  assert.match(letter.detail, /^TypeError: unpaid\n +at callGateway /);
  assert.deepEqual(letter.detail.match(/(?<=^Caused by: ).*/gm), [
    "Error: timed out",
    "Error: deep",
    "AggregateError: no route",
    "RangeError: first",
    "second",
  ]);
  assert.match(letter.detail, new RegExp(`:${process.pid}$`));
  assert.doesNotMatch(letter.detail, /hunter2/);
});

test("whatever is thrown gives a detail", async (t) => {
  const cycle = new Error("round");
  cycle.cause = cycle;
  const broken = new Error("outer", {
    cause: {
      get stack() {
        throw new Error("no stack");
      },
    },
  });
  for (const [thrown, detail] of [
    [new Reject("empty"), /^Reject: empty\n +at /],
    [cycle, /^Error: round(?![^$]*Caused by)/],
    [broken, /^Error: outer\n/],
    [new Error("\ud800"), /^Error: \ufffd\n/],
    [{ status: 500 }, /^{ status: 500 }\n/],
    [undefined, /^undefined\n/],
  ]) {
    assert.match((await failOnce(t, throwing(thrown))).letter.detail, detail);
  }
});

test("a failure's log line gives the id, the escaped key and the attempt", async (t) => {
  const key = 'a"\n\x1b\x9b\u202e';
  const about = String.raw`(key "a\"\n\u001b\u{9b}\u{202e}", attempt 1) failed`;
  for (const options of [{ key }, { key, batchSize: 1 }]) {
    const { letter, log } = await failOnce(t, throwing(new Error("no")), options);
    assert(log.includes(`message ${letter.id} at offset 0 of t for s ${about}`), log);
  }
});

test("a found message is a Message, with its states under the subscriptions' own names", async (t) => {
  const client = await subscribed(t);
  await client.subscribe("t", "due_at");
  await client.publish("t", { n: 1 }, { tenant: "acme" });
  const [leased] = await client.leaseTopic("t", "s");
  await leased.reject({ reason: "bad", detail: "more" });

  const found = await client.getMessage("t", leased);
  assert(found instanceof FoundMessage && found instanceof Message);
  assert.deepEqual([found.json(), found.receipt], [{ n: 1 }, null]);
  const { s, due_at: other } = found.states;
  assert.deepEqual([s.state, s.detail, other.state, other.deadAt], ["dead", "more", "ready", null]);
  assert.deepEqual(s.deadAt, (await client.deadLetters("t", "s"))[0].deadAt);
  assert.match(inspect(found), /^FoundMessage {.*tenant: 'acme'.*states:/s);
  assert.equal(await client.getMessage("t", "0".repeat(32)), null);
});

test("a dead letter with a large payload keeps its tenant and detail", async (t) => {
  const client = await subscribed(t);
  const payload = Buffer.alloc(100_000, "x");
  await client.publish("t", payload, { tenant: "acme", priority: 3 });
  await (await client.leaseTopic("t", "s"))[0].reject({ detail: "more" });
  const [letter] = await client.deadLetters("t", "s", { tenant: "acme" });
  assert.deepEqual([letter.payload, letter.priority, letter.detail], [payload, 3, "more"]);
});

test("a schedule takes what publish takes", async (t) => {
  const client = await subscribed(t);
  const item = new Outgoing({ n: 1 }, { key: "k", headers: new Map([["last_at", "v"]]) });
  await client.schedule("t", "tick", item, { everyMs: 1000, tenant: "acme" });
  const [message] = await client.leaseTopic("t", "s", { limit: 1, waitMs: FOREVER_MS });
  assert.deepEqual([message.json(), message.key, message.tenant], [{ n: 1 }, "k", "acme"]);
  const [info] = await client.listSchedules("t");
  assert.deepEqual([info.everyMs, info.headers], [1000, { last_at: "v" }]);
  assert.deepEqual([info.lastAt, info.nextAt - info.lastAt], [message.scheduledAt, 1000]);

  const schedule = (payload) => client.schedule("t", "bad", payload, { everyMs: 1000 });
  await assert.rejects(schedule(undefined), TypeError);
  await assert.rejects(schedule(new Outgoing("a", { dedupId: "d" })), InvalidArgumentError);
});

test("finding and mending heed a signal that has aborted", async (t) => {
  const client = await subscribed(t);
  const id = await client.publish("t", "a");
  const signal = AbortSignal.abort("stop");
  for (const [call, ...args] of [
    ["browse", "t"],
    ["getMessage", "t", id],
    ["peek", "t", "s"],
    ["cancel", "t", id],
    ["skip", "t", "s", id],
    ["setTenant", "t", "s", "acme"],
    ["schedule", "t", "tick", "a"],
  ]) {
    await assert.rejects(client[call](...args, { signal }), (reason) => reason === "stop", call);
  }
  assert.equal((await client.stats("t", "s")).ready, 1);
});
