// The programs read /proc, which only Linux has.

import assert from "node:assert/strict";
import { test as nodeTest } from "node:test";
import { freshPath, program, run, subscribed, TIMEOUT_MS } from "./support.mjs";

const options = { timeout: 2 * TIMEOUT_MS, skip: process.platform !== "linux" && "needs /proc" };
const test = (name, body) => nodeTest(name, options, body);

test("overlapping calls and idle consumers take few threads", async (t) => {
  const [line] = await run(t, program("counts-threads.mjs"), freshPath());
  assert(Math.max(...Object.values(JSON.parse(line))) <= 64, line);
});

test("a forgotten client is not closed on the event loop", async (t) => {
  const [line] = await run(t, "--expose-gc", program("forgets-a-client.mjs"), freshPath());
  const [growth, writtenByTheLoop] = JSON.parse(line);
  assert(growth > 300_000 && writtenByTheLoop < 100_000, line);
});

test("a listing of dead letters is held once", async (t) => {
  const [path, payload] = [freshPath(), Buffer.alloc(4 << 20)];
  const client = await subscribed(t, path);
  for (let count = 0; count < 80; count++) {
    await client.publish("t", payload);
    await (await client.leaseTopic("t", "s"))[0].reject();
  }
  const [line] = await run(t, program("lists-dead-letters.mjs"), path);
  const [size, growth] = JSON.parse(line);
  assert.equal(size, 80 * payload.length);
  // The allocator returns memory a heap at a time, and may keep two or three heaps of 64 MiB.
  assert(growth < size + (200 << 20), line);
});
