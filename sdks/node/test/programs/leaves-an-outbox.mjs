import { connect } from "ackline";
import { Database, mysql, pg } from "../drivers/index.mjs";

const [dialect, url] = process.argv.slice(2);

async function outbox() {
  if (dialect === "sqlite") return new Database(url);
  if (dialect === "mysql") return mysql.createConnection(url);
  const connection = new pg.Client(url);
  await connection.connect();
  return connection;
}

globalThis.client = await connect("memory://", { outbox });
console.log((await globalThis.client.outboxStats()).depth);
