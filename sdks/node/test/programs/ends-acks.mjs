import { Ack, connect } from "ackline";

const [url, ending] = process.argv.slice(2);
const client = await connect(url);
for (const message of await client.leaseTopic("t", "s", { visibilityMs: 600_000 })) {
  if (message.offset % 2 === 0) Ack.of(message).done();
  else Ack.of(message).fail();
}
if (ending === "close") await client.close();
