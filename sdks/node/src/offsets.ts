import * as check from "./check.js";
import { InvalidArgumentError, natively } from "./errors.js";
import { native } from "./native.js";

/** Partition 0 by default. */
type Partition = number | { partition?: number | undefined };

/** Finds the offsets that are safe to commit, for one topic of a Kafka client of your own. */
export class OffsetTracker {
  readonly #offsets = new native.Offsets();

  /** Notes that work on `offset` has begun. Tracking one again forgets those from there up. */
  track(offset: number, partition?: Partition): void {
    natively(() => this.#offsets.track(whole("offset", offset), partitionOf(partition)));
  }

  /** Notes that work on `offset` is done. Gives the next offset to commit, if that has moved. */
  ack(offset: number, partition?: Partition): number | null {
    return natively(() => this.#offsets.ack(whole("offset", offset), partitionOf(partition)));
  }

  /** Forgets a partition that has gone to another member of the group. */
  revoke(partition: number): void {
    natively(() => this.#offsets.revoke(whole("partition", partition)));
  }
}

function partitionOf(given: Partition | undefined): number {
  const partition = typeof given === "number" ? given : check.known(given, ["partition"]).partition;
  return check.optional(whole, "partition", partition) ?? 0;
}

function whole(name: string, value: number): number {
  if (Number.isSafeInteger(check.number(name, value))) return value;
  throw new InvalidArgumentError(`${name} must be a whole number below 2^53, got ${value}`);
}
