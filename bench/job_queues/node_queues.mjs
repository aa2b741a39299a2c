// Ackline, Graphile Worker and BullMQ behind one interface. `start` gives a function that returns
// once the acks of all finished handlers are stored.

import { setTimeout as sleep } from "node:timers/promises";
import { connect, Outgoing } from "ackline";
import { Queue, Worker } from "bullmq";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const [TOPIC, GROUP] = ["orders", "billing"];

async function until(condition) {
  while (!(await condition())) await sleep(2);
}

async function ackline({ url, durability }, ordered) {
  // Each run would repeat the warning that this Redis does not sync every write.
  const logger = { warn() {}, error: console.error };
  const client = await connect(url, { durability, logger });
  await client.subscribe(TOPIC, GROUP, { ordered });
  return {
    publish: (text, dedupId) => client.publish(TOPIC, text, { dedupId }),
    publishBatch: (items) =>
      client.publishBatch(
        TOPIC,
        items.map(({ text, key }) => new Outgoing(text, { key })),
      ),
    async start(concurrency, arrived) {
      const handle = async (message) => arrived(message.text());
      const consumer = await client.consume(TOPIC, GROUP, handle, { concurrency });
      return async () => {
        if ((await consumer.stop()).unconfirmed) throw new Error("some acks were not stored");
      };
    },
    close: () => client.close(),
  };
}

async function graphile({ server, name }, ordered) {
  const logger = new Logger(() => (level, message) => {
    if (level === "error") console.error(message);
  });
  const options = { connectionString: server, schema: name, logger };
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  const query = (text) => utils.withPgClient((client) => client.query(text));
  // Not for named queues: a local queue would take several jobs of one at once.
  const batching = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  let runner;
  return {
    publish: (text, jobKey) => utils.addJob(TOPIC, { text }, { jobKey }),
    publishBatch: (items) =>
      utils.addJobs(
        items.map(({ text, key }) => ({ identifier: TOPIC, payload: { text }, queueName: key })),
      ),
    async start(concurrency, arrived) {
      // Without statistics its query for jobs gets a poor plan.
      await query(`ANALYZE ${name}._private_jobs, ${name}._private_job_queues`);
      runner = await run({
        ...options,
        noHandleSignals: true,
        parsedCronItems: [],
        taskList: { [TOPIC]: async ({ text }) => arrived(text) },
        preset: {
          worker: {
            concurrentJobs: concurrency,
            maxPoolSize: concurrency + 1,
            // A worker that finds every named queue locked sleeps this long: by default, 2 s.
            pollInterval: 50,
            ...(ordered ? {} : batching),
          },
        },
      });
      return () => until(async () => !(await query(`SELECT FROM ${name}.jobs LIMIT 1`)).rowCount);
    },
    async close() {
      await runner?.stop();
      await utils.release();
    },
  };
}

async function bullmq({ server, name }) {
  const connection = { url: server };
  const opts = { removeOnComplete: true };
  const queue = new Queue(name, { connection });
  await queue.waitUntilReady();
  let worker;
  return {
    publish: (text, id) => queue.add(TOPIC, text, id ? { ...opts, deduplication: { id } } : opts),
    publishBatch: (items) =>
      queue.addBulk(items.map(({ text }) => ({ name: TOPIC, data: text, opts }))),
    async start(concurrency, arrived) {
      worker = new Worker(name, async (job) => arrived(job.data), { connection, concurrency });
      return () => until(async () => (await queue.getActiveCount()) === 0);
    },
    async close() {
      await worker?.close();
      await queue.close();
    },
  };
}

export const QUEUES = { Ackline: ackline, "Graphile Worker": graphile, BullMQ: bullmq };
