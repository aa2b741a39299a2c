import assert from "node:assert/strict";
import { NotFoundError } from "ackline";
import { assertStats, onEveryBackEnd, range, subscribed, test } from "./support.mjs";

onEveryBackEnd("for await yields everything, and ends once it is settled", async (t, url) => {
  const client = await subscribed(t, url);
  await client.publishBatch("t", range(100));
  const numbers = [];
  for await (const message of client.messages("t", "s", { exitOnEmpty: true })) {
    numbers.push(message.json());
    await message.ack();
  }
  assert.deepEqual(numbers, range(100));
});

onEveryBackEnd(
  "leaving the loop acks nothing and releases what was not yielded",
  async (t, url) => {
    const client = await subscribed(t, url);
    await client.publishBatch("t", range(300));
    let last;
    for await (last of client.messages("t", "s")) if (last.offset === 199) break;
    await assertStats(client, { leased: 200, ready: 100 });
    assert.equal(await last.ack(), true);
    const rest = await client.leaseTopic("t", "s");
    assert.deepEqual(
      rest.map((message) => message.attempt),
      Array(100).fill(1),
    );
  },
);

test("overlapping calls of next are served in order, and closing ends the rest", async (t) => {
  const client = await subscribed(t);
  const messages = client.messages("t", "s");
  const results = range(3).map(() => messages.next());
  await client.publishBatch("t", ["a", "b"]);
  assert.deepEqual([(await results[0]).value.text(), (await results[1]).value.text()], ["a", "b"]);
  await messages.close();
  assert.deepEqual(await results[2], { done: true, value: undefined });
  assert.equal((await messages.next()).done, true);
});

test("a signal or an unknown name makes the loop throw", async (t) => {
  const client = await subscribed(t);
  const waiting = client.messages("t", "s", { signal: AbortSignal.timeout(20) });
  await assert.rejects(waiting.next(), { name: "TimeoutError" });
  await assert.rejects(client.messages("t", "misspelt").next(), NotFoundError);
});
