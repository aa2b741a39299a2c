import assert from "node:assert/strict";
import {
  assertStats,
  freshPath,
  onEveryBackEnd,
  program,
  range,
  run,
  start,
  subscribed,
  test,
  until,
} from "./support.mjs";

function startWorker(t, url, options = {}) {
  return start(t, program("worker.mjs"), url, JSON.stringify(options));
}

onEveryBackEnd("a message that kills each worker is the only dead letter", async (t, url) => {
  const client = await subscribed(t, url, { maxAttempts: 2 });
  const orders = range(50).map(String).with(17, "die");
  await client.publishBatch("t", orders);
  const handled = new Set();
  for (let deaths = 0; ; deaths++) {
    assert(deaths <= 3, "it was delivered more often than its attempts allow");
    const options = { visibilityMs: 700, exitOnEmpty: true };
    const { signal, lines } = await startWorker(t, url, options).ended;
    for (const line of lines) handled.add(line);
    if (signal !== "SIGKILL") break;
  }
  assert.deepEqual(
    orders.filter((order) => !handled.has(order)),
    [],
  );
  assert.deepEqual(
    (await client.deadLetters("t", "s")).map((letter) => letter.text()),
    ["die"],
  );
  await assertStats(client, { lag: 0 });
});

test("run drains on the first signal", async (t) => {
  const url = freshPath();
  await (await subscribed(t, url)).publish("t", "await a signal");
  const { child, lines, ended } = startWorker(t, url);
  await until(() => lines.length > 0);
  child.kill("SIGTERM");
  assert.equal((await ended).code, 0);
  assert.deepEqual(JSON.parse(lines.at(-1)), { acked: 1, released: 0, unconfirmed: 0 });
});

test("run gives up on the second signal", async (t) => {
  const url = freshPath();
  await (await subscribed(t, url)).publish("t", "hang");
  const { child, lines, ended } = startWorker(t, url);
  await until(() => lines.includes("hang"));
  child.kill("SIGINT");
  await until(() => lines.includes("interrupted"));
  const secondSignalAt = Date.now();
  child.kill("SIGINT");
  assert.equal((await ended).code, 0);
  assert(Date.now() - secondSignalAt < 25_000, "it sat out the 30 s drain");
  assert.deepEqual(JSON.parse(lines.at(-1)), { acked: 0, released: 0, unconfirmed: 1 });
});

test("an open iterator keeps a process alive only while someone waits on it", async (t) => {
  const url = freshPath();
  await subscribed(t, url);
  assert.deepEqual(await run(t, program("leaves-an-iterator.mjs"), url), ["late"]);
});

onEveryBackEnd("neither closing nor the end of the process overtakes an Ack", async (t, url) => {
  const client = await subscribed(t, url);
  for (const ending of ["close", "just end"]) {
    await client.publishBatch("t", range(100));
    await run(t, program("ends-acks.mjs"), url, ending);
    await assertStats(client, { leased: 0, ready: 50 });
    await client.seek("t", "s", "latest");
  }
});

test("a terminated worker thread's consumer renews no more", async (t) => {
  const url = freshPath();
  await (await subscribed(t, url)).publish("t", "orphan");
  assert.deepEqual(await run(t, program("terminates-a-consumer.mjs"), url), ["orphan"]);
});

test("a branch lost to the garbage collector fails its source once, with a warning", async (t) => {
  const url = freshPath();
  const client = await subscribed(t, url);
  await client.publish("t", "x");
  assert.deepEqual(await run(t, "--expose-gc", program("loses-a-branch.mjs"), url), ["[false]"]);
  const [{ attempt, reason }] = await client.pending("t", "s");
  assert.equal(attempt, 1);
  assert.notEqual(reason, null);
});
