// Only the workers load Ackline at first, so the library also outlives all of its users.

import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

if (isMainThread) {
  const url = process.argv[2];
  for (let round = 0; round < 6; round++) {
    const worker = new Worker(new URL(import.meta.url), { workerData: url });
    await once(worker, "message");
    await worker.terminate();
  }
  const { connect } = await import("ackline");
  const client = await connect(url);
  await client.publish("quiet", "for the living");
  const [message] = await client.leaseTopic("quiet", "s", { waitMs: 60_000 });
  console.log(message.text(), message.attempt);
} else {
  const { connect } = await import("ackline");
  const client = await connect(workerData);
  await client.subscribe("quiet", "s");
  await client.subscribe("busy", "s");
  client.leaseTopic("quiet", "s", { waitMs: 600_000, visibilityMs: 600_000 });
  await client.subscribe("busy", "stages");
  const pipeline = client.pipeline("busy", "stages").flatMap((message) => [message.text(), "c"]);
  await pipeline.batch({ size: 3 }).sink(async () => {});
  const churn = async () => {
    for (let turn = 0; ; turn++) {
      await client.publishBatch("busy", ["a", "b"]);
      await client.ackMessages(await client.leaseTopic("busy", "s"));
      if (turn === 3) parentPort.postMessage("busy");
    }
  };
  await Promise.all([churn(), churn(), churn()]);
}
