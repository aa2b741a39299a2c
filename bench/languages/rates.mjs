// The Node program of across_languages.py: URL DURABILITY COUNT PASSES.

import { randomBytes } from "node:crypto";
import { connect } from "ackline";

const [url, durability, ...numbers] = process.argv.slice(2);
const [count, passes] = numbers.map(Number);
const payloads = Array.from({ length: count }, () => randomBytes(256));
const batches = Array.from({ length: count / 100 }, (_, n) =>
  payloads.slice(n * 100, (n + 1) * 100),
);
const client = await connect(url, { durability });
let [arrived, matched] = [0, 0];

function read(message) {
  if (message.payload.equals(payloads[arrived++])) matched++;
}

async function publish(topic) {
  for (const batch of batches) await client.publishBatch(topic, batch);
}

async function drain(topic) {
  for (;;) {
    const messages = await client.leaseTopic(topic, "batches", { limit: 100 });
    if (messages.length === 0) return;
    for (const message of messages) read(message);
    await client.ackMessages(messages);
  }
}

async function consume(topic) {
  const consumer = await client.consume(topic, "consumer", read, { exitOnEmpty: true });
  await consumer.join();
}

async function rate(work, topic) {
  const began = performance.now();
  await work(topic);
  return (count * 1000) / (performance.now() - began);
}

async function checkedRate(work, topic) {
  [arrived, matched] = [0, 0];
  const result = await rate(work, topic);
  if (arrived !== count || matched !== count) throw new Error("not every message arrived once");
  return result;
}

for (let number = 0; number < passes; number++) {
  const topic = `pass-${number}`;
  await client.subscribe(topic, "batches");
  await client.subscribe(topic, "consumer");
  const published = await rate(publish, topic);
  console.log(
    `${published} ${await checkedRate(drain, topic)} ${await checkedRate(consume, topic)}`,
  );
}
await client.close();
