import { connect } from "ackline";

const client = await connect(process.argv[2]);
await client.subscribe("t", "s");
await client.publish("t", "late", { delayMs: 300 });
// Not awaited: only the pending call keeps the process alive.
client.leaseTopic("t", "s", { waitMs: 600_000 }).then(([message]) => console.log(message.text()));
