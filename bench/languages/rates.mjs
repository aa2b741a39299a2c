// Prints the rates of batch publishing, batch draining and `consume`: URL DURABILITY COUNT.

import { randomBytes } from "node:crypto";
import { connect } from "ackline";

async function rates(client, topic, count) {
  await client.subscribe(topic, "batches");
  await client.subscribe(topic, "consumer");
  const payloads = Array.from({ length: count }, () => randomBytes(256));
  const batches = Array.from({ length: count / 100 }, (_, n) =>
    payloads.slice(n * 100, (n + 1) * 100),
  );
  let arrived = [];

  async function publish() {
    for (const batch of batches) await client.publishBatch(topic, batch);
  }

  async function drain() {
    for (;;) {
      const messages = await client.leaseTopic(topic, "batches", { limit: 100 });
      if (messages.length === 0) return;
      for (const message of messages) arrived.push(message.payload);
      await client.ackMessages(messages);
    }
  }

  async function consume() {
    const handle = (message) => {
      arrived.push(message.payload);
    };
    const consumer = await client.consume(topic, "consumer", handle, { exitOnEmpty: true });
    await consumer.join();
  }

  async function rate(work) {
    const began = performance.now();
    await work();
    return (count * 1000) / (performance.now() - began);
  }

  async function checkedRate(work) {
    const result = await rate(work);
    if (arrived.length !== count || !payloads.every((sent, n) => sent.equals(arrived[n]))) {
      throw new Error("not every message arrived once");
    }
    arrived = [];
    return result;
  }

  return [await rate(publish), await checkedRate(drain), await checkedRate(consume)];
}

const [url, durability, count] = process.argv.slice(2);
const client = await connect(url, { durability });
await rates(client, "warm-up", Number(count));
console.log(...(await rates(client, "measured", Number(count))));
await client.close();
