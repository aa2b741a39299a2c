import { connect } from "ackline";

const client = await connect("memory://");
await client.subscribe("t", "s");
const options = { waitMs: 600_000, signal: AbortSignal.timeout(100) };
await client.leaseTopic("t", "s", options).catch((error) => console.log(error.name));
