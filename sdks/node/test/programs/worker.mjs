// Runs a consumer whose handler does what each message says.

import { writeSync } from "node:fs";
import { connect } from "ackline";

const [url, options] = process.argv.slice(2);
const client = await connect(url);
const say = (line) => writeSync(1, `${line}\n`);

async function handle(message) {
  const order = message.text();
  say(order);
  if (order === "die") process.kill(process.pid, "SIGKILL");
  if (order === "hang") await new Promise(() => {});
  if (order === "await a signal") await new Promise((resolve) => process.once("SIGTERM", resolve));
}

const consumer = await client.consume("t", "s", handle, JSON.parse(options));
const running = consumer.run();
process.once("SIGINT", () => say("interrupted"));
say(JSON.stringify(await running));
