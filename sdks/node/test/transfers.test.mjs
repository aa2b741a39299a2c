import assert from "node:assert/strict";
import { assertStats, finished, range, subscribed, test } from "./support.mjs";

const TRANSFERS = {
  structuredClone(bytes) {
    try {
      structuredClone(bytes, { transfer: [bytes.buffer] });
    } catch (error) {
      // Node 20 copies pooled memory, and later releases refuse it.
      assert.equal(error.name, "DataCloneError");
    }
  },
  "a byte stream"(bytes) {
    try {
      new ReadableStream({ type: "bytes", start: (controller) => controller.enqueue(bytes) });
    } catch (error) {
      // Node 20 takes even pooled memory, and later releases may refuse it.
      assert(error instanceof TypeError);
    }
  },
};

const payloads = (count, size) => range(count).map((number) => String(number).padEnd(size, "."));

for (const [how, transfer] of Object.entries(TRANSFERS)) {
  for (const size of [10, 10_000]) {
    test(`${how} that takes a payload of ${size} bytes harms no message`, async (t) => {
      const client = await subscribed(t);
      for (const text of payloads(3, size)) await client.publish("t", text, { key: text[0] });
      const messages = await client.leaseTopic("t", "s");
      const receipts = messages.map((message) => message.receipt);
      transfer(messages[1].payload);
      transfer(messages[1].rawKey);
      assert.deepEqual(
        messages.map((message) => [String(message.payload), message.text(), message.receipt]),
        payloads(3, size).map((text, at) => [text, text, receipts[at]]),
      );
      for (const message of messages) assert.equal(await message.ack(), true);
    });

    test(`${how} that takes each payload of ${size} bytes harms no consumer`, async (t) => {
      const client = await subscribed(t);
      await client.publishBatch("t", payloads(50, size));
      const seen = [];
      const handler = (message) => {
        transfer(message.payload);
        seen.push(message);
      };
      await finished(client.consume("t", "s", handler, { exitOnEmpty: true }));
      assert.deepEqual(
        seen.map((message) => message.text()),
        payloads(50, size),
      );
      await assertStats(client, { lag: 0, dead: 0 });
    });
  }
}

test("a transfer to another thread leaves the payloads that were already read", async (t) => {
  const client = await subscribed(t);
  const texts = [...payloads(2, 10), ...payloads(2, 10_000)];
  await client.publishBatch("t", texts);
  const [small, keptSmall, large, keptLarge] = (await client.leaseTopic("t", "s")).map(
    (message) => message.payload,
  );
  TRANSFERS.structuredClone(small);
  TRANSFERS.structuredClone(large);
  assert.deepEqual([String(keptSmall), String(keptLarge), large.length], [texts[1], texts[3], 0]);
});

test("text reads a payload that was changed in place", async (t) => {
  const client = await subscribed(t);
  await client.publish("t", "cat");
  const [message] = await client.leaseTopic("t", "s");
  message.payload.write("b");
  assert.equal(message.text(), "bat");
});
