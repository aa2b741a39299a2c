// Packs outgoing messages in the layout that core/src/bridge/wire.rs describes.

import { types } from "node:util";
import * as check from "./check.js";
import { TooLargeError } from "./errors.js";
import type { OutgoingOptions } from "./options.js";
import { Outgoing } from "./outgoing.js";

export const NONE = 0xffffffff;

const MOST_BYTES_PER_CHARACTER = 3;
const FIRST_SIZE = 64 * 1024;
const LARGEST_KEPT = 1024 * 1024;
/** Far above the core's limits. It only keeps lengths within their fields. */
const LARGEST = 2 ** 31;
const PLAIN: OutgoingOptions = {};

/** Taken while in use, because a user's `toJSON` or iterator may publish in turn. */
let spare: Buffer | undefined;

/** The result is valid until the next batch is packed. */
export function packItems(items: Iterable<unknown>): Buffer {
  const packer = new Packer();
  for (const item of check.collection("items", items)) {
    if (item instanceof Outgoing) packer.add(item.payload, item);
    else packer.add(item, PLAIN);
  }
  return packer.finish();
}

/** Like {@link packItems}. An `Outgoing` supplies the options that are not given. */
export function packOne(payload: unknown, options: OutgoingOptions): Buffer {
  const packer = new Packer();
  if (payload instanceof Outgoing) packer.add(payload.payload, { ...payload, ...options });
  else packer.add(payload, options);
  return packer.finish();
}

class Packer {
  #buffer = spare ?? Buffer.allocUnsafeSlow(FIRST_SIZE);
  #end = 4;
  #count = 0;

  constructor() {
    spare = undefined;
  }

  add(payload: unknown, { key, headers, delayMs, dedupId }: OutgoingOptions): void {
    this.#reserve(8);
    const delay = check.optional(check.seconds, "delayMs", delayMs) ?? 0;
    this.#end = this.#buffer.writeDoubleLE(delay, this.#end);
    this.#blob(check.optional(check.text, "key", key));
    this.#blob(check.optional(check.text, "dedupId", dedupId));
    this.#headers(headers);
    this.#blob(encode(payload));
    this.#count++;
  }

  finish(): Buffer {
    this.#buffer.writeUInt32LE(this.#count, 0);
    if (this.#buffer.length <= LARGEST_KEPT) spare = this.#buffer;
    return this.#buffer.subarray(0, this.#end);
  }

  #headers(headers: OutgoingOptions["headers"]): void {
    this.#blob(undefined);
    if (headers === undefined || headers === null) return;
    if (typeof headers !== "object")
      throw check.wrongType("headers", "an object or a Map", headers);
    const start = this.#end;
    for (const pair of Symbol.iterator in headers ? headers : Object.entries(headers)) {
      if (!Array.isArray(pair)) throw check.wrongType("a header", "a name and a value", pair);
      this.#blob(check.text("a header's name", pair[0]));
      this.#blob(check.text("a header's value", pair[1]));
    }
    this.#buffer.writeUInt32LE(this.#end - start, start - 4);
  }

  #blob(value: string | Uint8Array | undefined): void {
    let length = 0;
    if (typeof value === "string") {
      const most = value.length * MOST_BYTES_PER_CHARACTER;
      this.#reserve(4 + (most > FIRST_SIZE ? Buffer.byteLength(value) : most));
      length = this.#buffer.write(value, this.#end + 4);
    } else {
      length = value?.length ?? 0;
      this.#reserve(4 + length);
      if (value !== undefined && length > 0) this.#buffer.set(value, this.#end + 4);
    }
    this.#end = this.#buffer.writeUInt32LE(value === undefined ? NONE : length, this.#end) + length;
  }

  #reserve(bytes: number): void {
    const needed = this.#end + bytes;
    if (needed <= this.#buffer.length) return;
    if (needed >= LARGEST) {
      throw new TooLargeError("this call holds 2 GiB or more; publish fewer or smaller messages");
    }
    const larger = Buffer.allocUnsafeSlow(Math.min(Math.max(needed, this.#end * 2), LARGEST - 1));
    this.#buffer.copy(larger, 0, 0, this.#end);
    this.#buffer = larger;
  }
}

function encode(payload: unknown): string | Uint8Array {
  if (payload instanceof Uint8Array) return payload;
  if (typeof payload === "string") return check.text("the payload", payload);
  if (ArrayBuffer.isView(payload)) {
    return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength);
  }
  if (types.isAnyArrayBuffer(payload)) return new Uint8Array(payload);
  const json: string | undefined = JSON.stringify(payload);
  if (json === undefined || losesEverything(payload, json)) {
    throw check.wrongType("the payload", "bytes, a string or a value that JSON can hold", payload);
  }
  return json;
}

/** `JSON.stringify` quietly makes `{}` of a Promise, a Map or a Blob, and `null` of NaN. */
function losesEverything(payload: unknown, json: string): boolean {
  if (json === "null") return payload !== null;
  return json === "{}" && Object.prototype.toString.call(payload) !== "[object Object]";
}
