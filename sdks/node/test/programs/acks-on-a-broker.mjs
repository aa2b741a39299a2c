import { Ack, connect } from "ackline";

const [url, name] = process.argv.slice(2);
const client = await connect(url);
await client.subscribe(name, name);
const [message] = await client.leaseTopic(name, name, { visibilityMs: 600_000, waitMs: 60_000 });
Ack.of(message).done();
