import assert from "node:assert/strict";
import { seconds } from "../lib/check.js";
import { OptionTable, reply } from "../lib/json.js";
import { subscribed, test } from "./support.mjs";

test("a subscription's options are listed again", async (t) => {
  const client = await subscribed(t, "memory://", { maxAttempts: 3, ordered: true });
  assert.deepEqual(await client.listSubscriptions("t"), [
    {
      name: "s",
      maxAttempts: 3,
      ordered: true,
      paused: false,
      where: {},
      fair: false,
      maxLeased: null,
      rate: null,
      tenantMaxLeased: null,
      tenantRate: null,
    },
  ]);
});

test("one row of an option table carries a duration to the core and back", () => {
  const table = new OptionTable({ idleLimitMs: seconds });
  const fields = table.encode({ idleLimitMs: 1500 });
  assert.deepEqual(fields, { idle_limit: 1.5 });
  assert.deepEqual(reply(JSON.stringify([fields]), table.durations), [{ idleLimitMs: 1500 }]);
});
