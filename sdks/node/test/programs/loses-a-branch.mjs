// Needs --expose-gc.

import { setTimeout as sleep } from "node:timers/promises";
import { Ack, connect } from "ackline";

const warnings = [];
const logger = { warn: (line) => warnings.push(line), error: console.error };
const client = await connect(process.argv[2], { logger });
const outcomes = [];

function endTwoOfThree(ack) {
  const [first, second] = ack.fanout(3);
  first.done();
  second.done();
}

endTwoOfThree(Ack.of((await client.leaseTopic("t", "s", { visibilityMs: 600_000 }))[0]));
endTwoOfThree(new Ack((ok) => outcomes.push(ok)));
while (
  outcomes.length === 0 ||
  warnings.length === 0 ||
  (await client.stats("t", "s")).leased > 0
) {
  globalThis.gc();
  await sleep(5);
}
console.log(JSON.stringify(outcomes));
