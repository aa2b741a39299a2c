// The Node program of footprint/threads.py: URL WORK COUNT.

import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ackline";

const [url, work, count] = process.argv.slice(2);
const client = await connect(url, { durability: "relaxed", timeoutMs: 120_000 });

if (work === "calls") {
  await client.subscribe("busy", "reader");
  await client.subscribe("empty", "reader");
  const kinds = [
    () => client.publish("busy", "x"),
    () => client.leaseTopic("busy", "reader", { limit: 1 }),
    () => client.leaseTopic("empty", "reader", { limit: 1, waitMs: 1000 }),
    () => client.stats("empty", "reader"),
  ];
  await Promise.all(Array.from({ length: Number(count) }, (_, number) => kinds[number % 4]()));
} else {
  for (let number = 0; number < Number(count); number++) {
    const [topic, name] = [`topic-${number % 10}`, `reader-${number}`];
    await client.subscribe(topic, name);
    await client.consume(topic, name, () => {});
  }
  await sleep(1000);
}
await client.close();
