import assert from "node:assert/strict";
import { Ack, InvalidArgumentError, OffsetTracker } from "ackline";
import {
  assertStats,
  FOREVER_MS,
  onEveryBackEnd,
  recorder,
  subscribed,
  TIMEOUT_MS,
  test,
  until,
} from "./support.mjs";

function tracking(offsets) {
  const tracker = new OffsetTracker();
  for (const offset of offsets) tracker.track(offset);
  return tracker;
}

test("a tracker commits only below the lowest open offset of each partition", () => {
  const tracker = tracking([5, 6, 7]);
  tracker.track(5, 1);
  tracker.track(5, { partition: 2 });
  assert.deepEqual(
    [7, 5, 6, 6].map((offset) => tracker.ack(offset)),
    [null, 6, 8, null],
  );
  tracker.revoke(2);
  assert.deepEqual([tracker.ack(5, { partition: 1 }), tracker.ack(5, 2)], [6, null]);
});

test("gaps do not stall a tracker, and a seek back forgets only what follows", () => {
  const gaps = tracking([0, 1, 5, 9]);
  assert.equal([9, 0, 5, 1].map((offset) => gaps.ack(offset)).at(-1), 10);
  assert.equal(tracking([5, 6, 7, 7]).ack(7), null);
});

test("a tracker takes only whole offsets that JavaScript holds exactly", () => {
  assert.equal(tracking([2 ** 53 - 1]).ack(2 ** 53 - 1), 2 ** 53);
  for (const bad of [-1, 0.5, Number.NaN, 2 ** 53]) {
    assert.throws(() => tracking([bad]), InvalidArgumentError);
  }
  assert.throws(() => tracking(["5"]), TypeError);
});

test("onComplete runs once, inside the call that ends the last branch", () => {
  const outcomes = [];
  const [left, right] = new Ack((ok) => outcomes.push(ok)).fanout(2);
  const joined = Ack.join([left, right.branch()]);
  assert.deepEqual([joined.fail(new Error("disk")), left.done(), outcomes], [true, false, []]);
  assert.deepEqual([right.skip(), right.done(), outcomes], [true, false, [false]]);
  assert.throws(() => right.fanout(2), InvalidArgumentError);
  assert.throws(() => new Ack(), TypeError);
  assert.throws(() => Ack.join([{}]), TypeError);
});

test("one onComplete that throws is logged, and does not silence the others", async (t) => {
  const logger = recorder();
  await subscribed(t, "memory://", { logger });
  const outcomes = [];
  const broken = new Ack(() => assert.fail("broken"));
  assert.equal(Ack.join([broken, new Ack((ok) => outcomes.push(ok))]).done(), true);
  assert.deepEqual(outcomes, [true]);
  await until(() => logger.lines.some((line) => line.includes("broken")));
});

onEveryBackEnd("an Ack settles its message after the handler has returned", async (t, url) => {
  const client = await subscribed(t, url);
  await client.publishBatch("t", ["good", "bad"]);
  const branches = [];
  const handler = (message) => branches.push(...Ack.of(message).fanout(2));
  const consumer = await client.consume("t", "s", handler, { backoffMs: FOREVER_MS });
  await until(() => branches.length === 4);
  branches[0].done();
  branches[2].fail({ reason: "row 1" });
  await assertStats(client, { leased: 2 });
  branches[1].done();
  branches[3].done();
  await consumer.stop();
  const left = (await client.pending("t", "s")).map(({ offset, state, reason }) => [
    offset,
    state,
    reason,
  ]);
  assert.deepEqual(left, [[1, "delayed", "row 1"]]);
});

test("an Ack settles a message that no consumer holds", async (t) => {
  const client = await subscribed(t);
  await client.publish("t", "x");
  Ack.of((await client.leaseTopic("t", "s"))[0]).fail("try again");
  const [again] = await client.leaseTopic("t", "s", { waitMs: TIMEOUT_MS });
  assert.equal(again.attempt, 2);
});
