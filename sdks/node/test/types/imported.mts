// Compiled against the package's declarations, as a user's project would be. It is never run.

import { AcklineError, type Client, connect, type ErrorCode, Outgoing, type Stats } from "ackline";
import { client as required } from "./required.cjs";

await using client: Client = await connect("memory://", { logger: console });
export const sameClass: Client = await required;
export const ids: string[] = await client.publishBatch("t", ["a", { b: 1 }, new Outgoing(2)]);
export const stats: Stats = await client.stats("t", "s", { signal: AbortSignal.timeout(1) });

for (const message of await client.leaseTopic("t", "s", { waitMs: 10 })) {
  const order = message.json<{ total: number }>();
  await client.publish("u", order.total, { key: message.key, headers: message.headers });
  // @ts-expect-error: a message cannot be changed
  message.offset = 1;
}
await client.redrive("t", "s", { ids: await client.deadLetters("t", "s") });

export function codeOf(error: unknown): ErrorCode | undefined {
  return error instanceof AcklineError ? error.code : undefined;
}

// @ts-expect-error: durations end in Ms
await client.leaseTopic("t", "s", { wait: 10 });
// @ts-expect-error: not a durability
await connect("memory://", { durability: "best" });
// @ts-expect-error: not a payload
await client.publish("t", undefined);
