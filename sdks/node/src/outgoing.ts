import * as check from "./check.js";
import type { OutgoingOptions } from "./options.js";

/** Bytes go as they are, a string as UTF-8, and anything else as JSON. */
export type Payload = Uint8Array | string | number | boolean | null | object;

/** A payload with its options, for the calls that publish many. */
export class Outgoing {
  readonly payload: Payload;
  readonly key: OutgoingOptions["key"];
  readonly headers: OutgoingOptions["headers"];
  readonly delayMs: OutgoingOptions["delayMs"];
  readonly dedupId: OutgoingOptions["dedupId"];

  constructor(payload: Payload, options?: OutgoingOptions) {
    const given = check.known(options, ["key", "headers", "delayMs", "dedupId"]);
    this.payload = payload;
    this.key = given.key;
    this.headers = given.headers;
    this.delayMs = given.delayMs;
    this.dedupId = given.dedupId;
  }
}
