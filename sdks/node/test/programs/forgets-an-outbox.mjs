// It ends once the outbox's connection has been closed.

import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ackline";
import { Database } from "../drivers/index.mjs";

const database = new Database(process.argv[2]);

async function useAndForget() {
  await (await connect("memory://", { outbox: () => database })).outboxStats();
}

await useAndForget();
while (database.open) {
  await sleep(10);
  globalThis.gc();
}
