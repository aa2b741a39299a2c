// Kafka and SQS: a few tests of what is particular to Node. The parity scenarios hold the rest.

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Reject } from "ackline";
import { FOREVER_MS, finished, gate, onEveryBroker, program, range, run } from "./support.mjs";

const DRAIN = { exitOnEmpty: true, backoffMs: 0 };

onEveryBroker("a throw is retried and a Reject is a dead letter", async (client, name) => {
  await client.publishBatch(name, ["good", "flaky", "bad"]);
  const handled = [];
  const handle = async (message) => {
    if (message.text() === "bad") throw new Reject("malformed");
    if (message.text() === "flaky" && message.attempt === 1) throw new Error("once");
    handled.push(message.text());
  };
  await finished(client.consume(name, name, handle, DRAIN));
  assert.deepEqual(handled.toSorted(), ["flaky", "good"]);
  const letters = await client.deadLetters(name, name);
  assert.deepEqual(
    letters.map((letter) => [letter.text(), letter.reason]),
    [["bad", "malformed"]],
  );
});

onEveryBroker("handlers run together on one partition", async (client, name) => {
  await client.publishBatch(name, range(10));
  const [running, full] = [new Set(), gate()];
  const handle = (message) => {
    if (running.add(message.id).size === 10) full.open();
    return full.opened;
  };
  const consumer = await client.consume(name, name, handle, { ...DRAIN, concurrency: 10 });
  await consumer.join();
  assert.equal((await consumer.stop()).acked, 10);
});

onEveryBroker("a pipeline streams an async iterable into batches", async (client, name) => {
  await client.publishBatch(name, range(5));
  const written = [];
  await finished(
    client
      .pipeline(name, name, DRAIN)
      .flatMap(async function* (message) {
        for (const digit of range(10)) yield await nextTurn(message.json() * 10 + digit);
      })
      .batch({ size: 7 })
      .sink((batch) => written.push(...batch)),
  );
  assert.deepEqual(
    written.toSorted((a, b) => a - b),
    range(50),
  );
  assert.equal((await client.stats(name, name)).lag, 0);
});

onEveryBroker("an aborted wait strands no later message", async (client, name) => {
  const forever = { waitMs: FOREVER_MS, visibilityMs: FOREVER_MS };
  const signal = AbortSignal.timeout(300);
  await assert.rejects(client.leaseTopic(name, name, { ...forever, signal }));
  await client.publish(name, "a");
  const [message] = await client.leaseTopic(name, name, forever);
  assert.equal(message.text(), "a");
});

onEveryBroker("an unclosed process ends, with its ack stored", async (client, name, t, url) => {
  await client.publish(name, "a");
  await run(t, program("acks-on-a-broker.mjs"), url, name);
  assert.equal((await client.stats(name, name)).lag, 0);
});
