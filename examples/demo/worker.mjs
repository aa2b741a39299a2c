// Bills orders until it is told to stop, and reports each to the demo on standard output.

import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ackline";

async function bill(message) {
  const [order, , quantity] = message.text().split(",");
  if (message.headers.hang && message.attempt === 1) {
    console.log(`hanging ${order}`);
    await sleep(600_000);
  }
  if (!/^\d+$/.test(quantity)) {
    console.log(`failed ${order} ${message.attempt}`);
    throw new Error(`the quantity "${quantity}" is not a number`);
  }
  await sleep(10 * Number(quantity));
  console.log(`billed ${order}`);
}

// The demo prints each failure in one line, in place of its stack trace.
const logger = { warn: console.warn, error() {} };
const client = await connect(process.argv[2], { logger });
const consumer = await client.consume("orders", "billing", bill, {
  visibilityMs: 2000,
  backoffMs: 100,
});
console.log("ready");
await consumer.run();
await client.close();
