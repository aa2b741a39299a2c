// Closing a SQLite file copies its log into it, so the closing thread is the one that writes.
// Prints how much the file grew, and how much the event loop's thread wrote meanwhile.

import { existsSync, readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ackline";

const path = process.argv[2];
const written = () => Number(readFileSync("/proc/thread-self/io", "utf8").match(/wchar: (\d+)/)[1]);

async function useAndForget() {
  const client = await connect(path);
  await client.publishBatch("t", Array(4).fill(Buffer.alloc(100_000)));
  return [statSync(path).size, written()];
}

const [sizeBefore, writtenBefore] = await useAndForget();
while (existsSync(`${path}-wal`)) {
  await sleep(10);
  globalThis.gc();
}
console.log(JSON.stringify([statSync(path).size - sizeBefore, written() - writtenBefore]));
