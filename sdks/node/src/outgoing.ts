import * as check from "./check.js";
import type { OutgoingOptions } from "./options.js";

/** Bytes go as they are, a string as UTF-8, and anything else as JSON. */
export type Payload = Uint8Array | string | number | boolean | null | object;

/** @internal */
export const OUTGOING_OPTIONS = [
  "key",
  "headers",
  "delayMs",
  "dedupId",
  "tenant",
  "priority",
  "at",
] as const;

/** A payload with its options, for the calls that publish many. */
export class Outgoing {
  readonly payload: Payload;
  readonly key: OutgoingOptions["key"];
  readonly headers: OutgoingOptions["headers"];
  readonly delayMs: OutgoingOptions["delayMs"];
  readonly dedupId: OutgoingOptions["dedupId"];
  readonly tenant: OutgoingOptions["tenant"];
  readonly priority: OutgoingOptions["priority"];
  readonly at: OutgoingOptions["at"];

  constructor(payload: Payload, options?: OutgoingOptions) {
    const given = check.known(options, OUTGOING_OPTIONS);
    this.payload = payload;
    this.key = given.key;
    this.headers = given.headers;
    this.delayMs = given.delayMs;
    this.dedupId = given.dedupId;
    this.tenant = given.tenant;
    this.priority = given.priority;
    this.at = given.at;
  }
}
