import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { connect } from "ackline";

if (isMainThread) {
  const client = await connect(process.argv[2]);
  const worker = new Worker(new URL(import.meta.url), { workerData: process.argv[2] });
  await once(worker, "message");
  await worker.terminate();
  const [message] = await client.leaseTopic("t", "s", { waitMs: 60_000 });
  console.log(message.text());
} else {
  const client = await connect(workerData);
  const hang = () => new Promise(() => parentPort.postMessage("started"));
  client.consume("t", "s", hang, { visibilityMs: 500 });
}
