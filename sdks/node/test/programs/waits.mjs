import { connect } from "ackline";

const client = await connect(process.argv[2]);
await client.subscribe("t", "s");
const lease = client.leaseTopic("t", "s", { waitMs: 600_000 });
console.log("waiting");
await lease;
