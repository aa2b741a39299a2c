// Prints the most threads that the process had under each kind of load.

import { readdirSync } from "node:fs";
import { connect } from "ackline";

const CALLS = 20_000;
const HOUR_MS = 3_600_000;

const peaks = {};
let peak = 0;
const sample = () => {
  peak = Math.max(peak, readdirSync("/proc/self/task").length);
};
setInterval(sample, 25).unref();

function report(kind) {
  sample();
  [peaks[kind], peak] = [peak, 0];
}

function startAll(call) {
  return Array.from({ length: CALLS }, (_, number) => {
    // No timer runs during this loop.
    if (number % 500 === 0) sample();
    return call(number);
  });
}

async function overlap(kind, call) {
  await Promise.all(startAll(call));
  report(kind);
}

const client = await connect(process.argv[2], { durability: "relaxed", timeoutMs: HOUR_MS });
await client.subscribe("t", "s");
await client.subscribe("quiet", "s");

await overlap("publish", () => client.publish("t", "a"));
const messages = [];
while (messages.length < CALLS) {
  messages.push(...(await client.leaseTopic("t", "s", { limit: 1000, visibilityMs: HOUR_MS })));
}
await overlap("extend", (number) => messages[number].extend(HOUR_MS));
await overlap("nack", (number) => messages[number].nack({ delayMs: HOUR_MS }));
await overlap("stats", () => client.stats("quiet", "s"));

let onMessage;
const handled = new Promise((resolve) => {
  onMessage = resolve;
});
for (let number = 0; number < 1000; number++) {
  if (number < 100) await client.subscribe(`idle${number}`, "s");
  await client.consume(`idle${number % 100}`, "s", onMessage);
}
await client.publish("idle99", "a");
await handled;
report("consumers");

const options = { waitMs: HOUR_MS, visibilityMs: HOUR_MS };
const leases = startAll(() => client.leaseTopic("quiet", "s", options));
await client.publish("quiet", "a");
await Promise.race(leases);
report("lease");

await client.close();
report("close");
console.log(JSON.stringify(peaks));
