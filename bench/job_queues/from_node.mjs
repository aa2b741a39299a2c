// Reads [contender, work, place, count] as JSON on each line, and prints that run's rate.

import { randomBytes, randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { QUEUES } from "./node_queues.mjs";

const KEYS = 10;
// Ackline runs as many handlers as its peer. Graphile Worker has a connection for each.
const CONCURRENCY = { postgres: 24, redis: 100 };

async function publishEach(queue, texts, withIds) {
  const ids = texts.map(() => (withIds ? randomUUID() : undefined));
  const began = performance.now();
  for (const [index, text] of texts.entries()) await queue.publish(text, ids[index]);
  return performance.now() - began;
}

async function fill(queue, texts, ordered) {
  const items = texts.map((text, n) => ({ text, key: ordered ? `key-${n % KEYS}` : undefined }));
  for (let first = 0; first < items.length; first += 1000) {
    await queue.publishBatch(items.slice(first, first + 1000));
  }
}

async function handleAll(queue, count, concurrency) {
  const arrivals = [];
  const { promise: allArrived, resolve } = Promise.withResolvers();
  let began;
  const settle = await queue.start(concurrency, (text) => {
    began ??= performance.now();
    if (arrivals.push(text) === count) resolve();
  });
  await allArrived;
  await settle();
  return { arrivals, took: performance.now() - began };
}

function check(texts, arrivals, ordered) {
  const unseen = new Map(texts.map((text, index) => [text, index]));
  for (const text of arrivals) {
    if (ordered && unseen.has(texts[unseen.get(text) - KEYS])) {
      throw new Error("a message overtook its key's previous one");
    }
    if (!unseen.delete(text)) throw new Error("a message arrived twice");
  }
  if (unseen.size > 0) throw new Error("a message was lost");
}

async function rate(name, work, place, count) {
  const ordered = work === "ordered";
  const texts = Array.from({ length: count }, () => randomBytes(192).toString("base64"));
  const queue = await QUEUES[name](place, ordered);
  let publishing;
  if (work === "handler" || ordered) await fill(queue, texts, ordered);
  else publishing = await publishEach(queue, texts, work === "dedup-one");
  const concurrency = ordered ? KEYS : CONCURRENCY[place.server.split(":")[0]];
  const { arrivals, took } = await handleAll(queue, count, concurrency);
  await queue.close();
  check(texts, arrivals, ordered);
  return (count * 1000) / (publishing ?? took);
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(await rate(...JSON.parse(line)));
}
