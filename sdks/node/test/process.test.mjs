import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import {
  freshPath,
  onEveryBackEnd,
  program,
  run,
  start,
  subscribed,
  test,
  until,
} from "./support.mjs";

onEveryBackEnd("a process lives while a call is pending, and no longer", async (t, url) => {
  assert.deepEqual(await run(t, program("never-closes.mjs"), url), ["late"]);
});

test("a client that is never closed is closed before the process ends", async (t) => {
  const path = freshPath();
  await run(t, program("never-closes.mjs"), path);
  assert.deepEqual([existsSync(path), existsSync(`${path}-wal`)], [true, false]);
});

test("a process that aborts a lease and ends has given the messages back", async (t) => {
  const url = freshPath();
  const client = await subscribed(t, url);
  await client.publish("t", "wanted");
  assert.deepEqual(await run(t, program("aborts-and-ends.mjs"), url), ["AbortError"]);
  const [message] = await client.leaseTopic("t", "s");
  assert.equal(message.attempt, 1);
});

test("Ctrl-C ends a process whose lease is waiting", async (t) => {
  const { child, lines, ended } = start(t, program("waits.mjs"), freshPath());
  await until(() => lines.includes("waiting"));
  child.kill("SIGINT");
  assert.equal((await ended).signal, "SIGINT");
});

onEveryBackEnd("terminating workers in mid-lease leaves the process well", async (t, url) => {
  assert.deepEqual(await run(t, program("terminates-workers.mjs"), url), ["for the living 1"]);
});
