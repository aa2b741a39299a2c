// Turns CSV files held in messages into batched writes.
// A file is acked only once the batches that hold its rows are all written.

import { connect } from "ackline";

const orders = new Map();

function csvFile(firstId) {
  const lines = Array.from({ length: 100 }, (_, n) => `${firstId + n},${n % 5}\n`);
  return `id,quantity\n${lines.join("")}`;
}

function* rows(message) {
  for (const line of message.text().trim().split("\n").slice(1)) {
    const [id, quantity] = line.split(",").map(Number);
    yield { id, quantity };
  }
}

// A file can be delivered again, so writing a row twice must do no harm.
async function write(batch) {
  for (const { id, quantity } of batch) orders.set(id, quantity);
  console.log(`wrote ${batch.length} rows`);
}

const client = await connect("memory://");
await client.subscribe("files", "import");
await client.publishBatch("files", [0, 100, 200].map(csvFile));

const consumer = await client
  .pipeline("files", "import", { exitOnEmpty: true })
  .flatMap(rows)
  .filter((row) => row.quantity > 0)
  .batch({ size: 100 })
  .sink(write);
await consumer.join();

const { lag } = await client.stats("files", "import");
console.log(`${orders.size} orders stored, ${lag} files left`);
await client.close();
