// Run by `make check-dist` in a project that has installed the tarball.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { connect } from "ackline";

assert.equal(createRequire(import.meta.url)("ackline").connect, connect);

const client = await connect("installed.db");
await client.subscribe("orders", "billing");
const id = await client.publish("orders", { item: "teapot" });
const [first] = await client.leaseTopic("orders", "billing");
assert.equal(await first.nack(), true);
const [second] = await client.leaseTopic("orders", "billing");
assert.deepEqual([second.id, second.attempt, second.json()], [id, 2, { item: "teapot" }]);
assert.equal(await second.ack(), true);
assert.equal((await client.stats("orders", "billing")).lag, 0);
await client.close();
console.log("the installed npm package publishes, leases, nacks and acks");
