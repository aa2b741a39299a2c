import { connect } from "ackline";

const client = await connect(process.argv[2]);
const controller = new AbortController();
const options = { visibilityMs: 600_000, signal: controller.signal };
client.leaseTopic("t", "s", options).catch((error) => console.log(error.name));
// Lets the lease complete while this thread cannot hear of it.
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
controller.abort();
