import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { ClosedError, connect } from "ackline";
import {
  blockEventLoop,
  FOREVER_MS,
  freshPath,
  onEveryBackEnd,
  range,
  subscribed,
  TIMEOUT_MS,
  test,
} from "./support.mjs";

test("a signal that has already aborted starts nothing", async (t) => {
  const client = await subscribed(t);
  const reason = new Error("enough");
  const signal = AbortSignal.abort(reason);
  await assert.rejects(client.publish("t", "x", { signal }), reason);
  await assert.rejects(client.deleteTopic("t", { signal }), reason);
  await assert.rejects(connect("memory://", { signal }), reason);
  assert.equal((await client.stats("t", "s")).lag, 0);
});

test("aborting a connect rejects it", async () => {
  const controller = new AbortController();
  const connecting = connect(freshPath(), { signal: controller.signal });
  controller.abort();
  await assert.rejects(connecting, { name: "AbortError" });
});

onEveryBackEnd("an aborted wait ends, and takes no later message", async (t, url) => {
  const client = await subscribed(t, url);
  const options = { waitMs: FOREVER_MS, visibilityMs: FOREVER_MS, signal: AbortSignal.timeout(50) };
  await assert.rejects(client.leaseTopic("t", "s", options), { name: "TimeoutError" });
  await client.publish("t", "later");
  const [message] = await client.leaseTopic("t", "s", { waitMs: TIMEOUT_MS });
  assert.equal(message.attempt, 1);
});

onEveryBackEnd("an abort that races with completion strands nothing", async (t, url) => {
  const client = await subscribed(t, url);
  await client.publish("t", "contested");
  for (const round of range(60)) {
    const controller = new AbortController();
    const options = { waitMs: TIMEOUT_MS, visibilityMs: FOREVER_MS, signal: controller.signal };
    const lease = client.leaseTopic("t", "s", options).catch((error) => error);
    const busyUntil = performance.now() + round / 20;
    while (performance.now() < busyUntil);
    if (round % 2) await nextTurn();
    controller.abort();
    const outcome = await lease;
    if (Array.isArray(outcome)) assert.equal(await outcome[0].release(), true);
    else assert.equal(outcome, controller.signal.reason);
  }
  const [message] = await client.leaseTopic("t", "s", { waitMs: TIMEOUT_MS });
  assert.equal(message.attempt, 1);
});

test("closing straight after an abort still gives the messages back", async (t) => {
  const url = freshPath();
  const observer = await subscribed(t, url);
  await observer.publishBatch("t", range(3));
  const client = await connect(url);
  const controller = new AbortController();
  const lease = client.leaseTopic("t", "s", { signal: controller.signal });
  blockEventLoop(100);
  controller.abort();
  await Promise.all([assert.rejects(lease, { name: "AbortError" }), client.close()]);
  assert.equal((await observer.stats("t", "s")).ready, 3);
});

test("a long-lived signal gathers no listeners", async (t) => {
  const client = await subscribed(t);
  const { signal } = new AbortController();
  await client.publish("t", "x", { signal });
  await client.leaseTopic("t", "s", { signal });
  await assert.rejects(client.stats("t", "missing", { signal }), { code: "not_found" });
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("closing finishes the calls already made and ends a waiting lease", async (t) => {
  const url = freshPath();
  const client = await subscribed(t, url);
  await client.subscribe("empty", "s");
  await client.publish("t", "first");
  const [message] = await client.leaseTopic("t", "s");
  const waiting = client.leaseTopic("empty", "s", { waitMs: FOREVER_MS });
  const refused = assert.rejects(waiting, ClosedError);
  const calls = [message.reject(), client.publish("t", "second")];
  await client[Symbol.asyncDispose]();
  await Promise.all([refused, ...calls, client.close()]);
  await assert.rejects(message.ack(), ClosedError);
  const { ready, dead } = await (await subscribed(t, url)).stats("t", "s");
  assert.deepEqual({ ready, dead }, { ready: 1, dead: 1 });
});
