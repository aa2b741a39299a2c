import { connect } from "ackline";

const client = await connect(process.argv[2]);
await client.publish("t", "late", { delayMs: 200 });
const { value: message } = await client.messages("t", "s").next();
console.log(message.text());
