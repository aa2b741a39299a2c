// One unit of a stage's concurrency: it calls the user's function and reports the outcome.

import * as check from "./check.js";
import { describe, natively, Reject } from "./errors.js";
import { isStale, traceOf } from "./failures.js";
import { Message } from "./message.js";
import { Outgoing } from "./outgoing.js";
import { packItems } from "./pack.js";
import { LARGEST } from "./packer.js";
import type { Task } from "./plan.js";
import { RetryLater } from "./retry-later.js";
import { breather, Outcome, Step, type Turns } from "./turns.js";

export type OnFailure = (error: unknown, input: unknown) => void;

/** A synchronous function costs no promise: the loop awaits only what it must. */
export async function work(
  turns: Turns,
  worker: number,
  task: Task,
  onFailure: OnFailure,
): Promise<void> {
  let outcome = Outcome.None;
  let result: unknown;
  for (;;) {
    const pause = breather();
    if (pause !== undefined) await pause;
    let step = turns.next(worker, outcome, result);
    for (; step === Step.Idle; step = turns.next(worker, Outcome.None)) await turns.ready(worker);
    if (step === Step.End) return;

    const input = turns.input();
    outcome = Outcome.None;
    try {
      if (task.kind === "publish") {
        // The core splits a large batch into calls.
        const items = packItems((input as unknown[]).map(toItem), LARGEST);
        natively(() => turns.native.stagePublish(worker, items));
        continue;
      }
      const { call } = task;
      result = call(input as never);
      if (isThenable(result)) result = await result;
      if (task.kind === "flatMap") await stream(turns, worker, result);
      if (task.kind === "map") outcome = Outcome.Value;
      else outcome = task.kind === "filter" && result ? Outcome.Keep : Outcome.Done;
    } catch (error) {
      if (error instanceof RetryLater) {
        turns.native.stageLater(worker, error.delayMs / 1000, error.scope);
        continue;
      }
      if (isStale(error)) {
        turns.native.stageStale(worker);
        continue;
      }
      turns.native.stageFailure(worker, describe(error), traceOf(error), error instanceof Reject);
      onFailure(error, input);
    }
  }
}

/** Pulls each record only when the next stage has room. Leaving the loop closes the iterator. */
async function stream(turns: Turns, worker: number, records: unknown): Promise<void> {
  if (Symbol.asyncIterator in Object(records)) {
    for await (const record of records as AsyncIterable<unknown>) {
      if ((await offer(turns, worker, record)) !== Step.Continue) return;
    }
    return;
  }
  for (const record of check.collection("flatMap's result", records as Iterable<unknown>)) {
    const step = offer(turns, worker, isThenable(record) ? await record : record);
    if ((typeof step === "number" ? step : await step) !== Step.Continue) return;
  }
}

function offer(turns: Turns, worker: number, record: unknown): Step | Promise<Step> {
  const step = turns.next(worker, Outcome.Yield, record);
  if (step === Step.Idle) return waitForRoom(turns, worker);
  return breather()?.then(() => step) ?? step;
}

async function waitForRoom(turns: Turns, worker: number): Promise<Step> {
  for (;;) {
    await turns.ready(worker);
    const step = turns.next(worker, Outcome.None);
    if (step !== Step.Idle) return step;
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

function toItem(record: unknown): unknown {
  if (!(record instanceof Message)) return record;
  const { payload, key, headers, tenant, priority } = record;
  return new Outgoing(payload, { key, headers, tenant, priority });
}
