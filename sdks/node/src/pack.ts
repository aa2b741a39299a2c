// Packs outgoing messages in the layout that core/bridge/src/wire.rs describes.

import { types } from "node:util";
import * as check from "./check.js";
import type { OutgoingOptions } from "./options.js";
import { Outgoing } from "./outgoing.js";
import { Packer } from "./packer.js";

/** Well above what the core takes in one call. It ends a hopeless batch before memory runs out. */
const LARGEST_CALL = 128 * 2 ** 20;
const PLAIN = new Outgoing("");

/** The result is valid until the next list is packed. */
export function packItems(items: Iterable<unknown>, limit = LARGEST_CALL): Buffer {
  const packer = new Packer(limit);
  let count = 0;
  for (const item of check.collection("items", items)) {
    if (item instanceof Outgoing) add(packer, item.payload, item);
    else add(packer, item, PLAIN);
    count++;
  }
  return packer.finish(count);
}

/** Like {@link packItems}. An `Outgoing` supplies the options that are not given. */
export function packOne(payload: unknown, options: OutgoingOptions): Buffer {
  const packer = new Packer(LARGEST_CALL);
  if (payload instanceof Outgoing) add(packer, payload.payload, { ...payload, ...options });
  else add(packer, payload, options);
  return packer.finish(1);
}

function add(packer: Packer, payload: unknown, options: OutgoingOptions): void {
  const { key, headers, delayMs, dedupId } = options;
  packer.float(check.optional(check.seconds, "delayMs", delayMs) ?? 0);
  packer.text(check.optional(check.text, "key", key));
  packer.text(check.optional(check.text, "dedupId", dedupId));
  const start = packer.startBlob();
  if (headers !== undefined && headers !== null) addHeaders(packer, headers);
  packer.endBlob(start);
  const encoded = encode(payload);
  if (typeof encoded === "string") packer.text(encoded);
  else packer.bytes(encoded);
}

function addHeaders(packer: Packer, headers: NonNullable<OutgoingOptions["headers"]>): void {
  if (typeof headers !== "object") throw check.wrongType("headers", "an object or a Map", headers);
  for (const pair of Symbol.iterator in headers ? headers : Object.entries(headers)) {
    if (!Array.isArray(pair)) throw check.wrongType("a header", "a name and a value", pair);
    packer.text(check.text("a header's name", pair[0]));
    packer.text(check.text("a header's value", pair[1]));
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
