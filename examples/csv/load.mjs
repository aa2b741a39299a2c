// Turns CSV files held in messages into batched writes. A file is acked only once each of its rows
// has been written or filtered out. After `make build`, run: node examples/csv/load.mjs

import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ackline";

/** A file of 100 rows, of which the first has no price. */
function priceList(shop) {
  const lines = Array.from({ length: 100 }, (_, item) => `${shop},item-${item},${item || ""}`);
  return ["shop,item,price", ...lines].join("\n");
}

/** These files quote nothing. A real parser's stream fits here too: it is an async iterable. */
function* rows(message) {
  const [header, ...lines] = message.text().split("\n");
  const columns = header.split(",");
  for (const line of lines) {
    yield Object.fromEntries(line.split(",").map((cell, at) => [columns[at], cell]));
  }
}

/** Stands in for one INSERT of many rows. A row can come twice, so a real one would upsert. */
async function write(batch) {
  await sleep(10);
  console.log(`wrote ${batch.length} rows`);
}

const client = await connect("memory://");
await client.subscribe("files", "load");
await client.publishBatch("files", ["north", "south", "west"].map(priceList));

const consumer = await client
  .pipeline("files", "load", { exitOnEmpty: true })
  .flatMap(rows)
  .filter((row) => row.price !== "")
  .batch({ size: 100, waitMs: 30_000 })
  .sink(write);

const { acked } = await consumer.run();
const { lag } = await client.stats("files", "load");
console.log(`${acked} files acked, ${lag} left`);
await client.close();
