// Reads messages in the layout that core/bridge/src/wire.rs describes, each field on demand.

import { copyOf } from "./copies.js";
import { NONE, type Packer } from "./packer.js";
import type { RawHeader } from "./reports.js";

const COUNT_SIZE = 4;
const FLAG_SIZE = 1;
const NAME_SIZE = 16;

/** Where a message's fields of fixed size are, from its start. */
export enum Fixed {
  Offset = 0,
  PublishedAt = 8,
  Deadline = 16,
  DeadAt = 24,
  Attempt = 32,
  Partition = 36,
  Id = 40,
  Delivery = 56,
  End = 72,
}

/** A message's blobs, in the order in which they follow those. */
export enum Field {
  Payload,
  Key,
  Headers,
  Reason,
  Native,
  Extras,
}

/** Where the fields are within the extras. The detail follows the tenant. */
enum Extra {
  Priority = 0,
  ScheduledAt = 4,
  Tenant = 12,
}

/** What the messages of one subscription share. */
export interface Origin {
  readonly topic: string;
  readonly subscription: string;
  readonly receiptPrefix: string;
}

/** A buffer that holds messages. A message is known by where it starts. */
export class Batch {
  readonly origin: Origin;
  readonly #bytes: Buffer;
  readonly #memory: ArrayBufferLike;
  readonly #view: DataView;

  /** Without an `origin`, the bytes must begin with one. */
  constructor(bytes: Buffer, origin?: Origin) {
    this.#bytes = bytes;
    this.#memory = bytes.buffer;
    this.#view = new DataView(this.#memory, bytes.byteOffset, bytes.length);
    this.origin = origin ?? {
      topic: this.#text(COUNT_SIZE) ?? "",
      subscription: this.#text(this.#skip(COUNT_SIZE)) ?? "",
      receiptPrefix: this.#text(this.#skipMany(COUNT_SIZE, 2)) ?? "",
    };
  }

  /** Visits the messages that follow the origin. */
  map<T>(make: (start: number) => T): T[] {
    const made: T[] = [];
    for (let at = this.#skipMany(COUNT_SIZE, 3); at < this.#bytes.length; at = this.#skip(at)) {
      made.push(make(at + 4));
    }
    return made;
  }

  word(at: number): number {
    return this.#view.getUint32(at, true);
  }

  float(start: number, field: Fixed): number {
    return this.#view.getFloat64(start + field, true);
  }

  setFloat(start: number, field: Fixed, value: number): void {
    this.#view.setFloat64(start + field, value, true);
  }

  text(start: number, field: Field): string | null {
    return this.#text(this.#find(start, field));
  }

  bytes(start: number, field: Field): Buffer {
    return this.#blob(this.#find(start, field)) as Buffer;
  }

  receipt(start: number): string | null {
    if (!this.#isLeased(start)) return null;
    return this.origin.receiptPrefix + this.digits(start, Fixed.Delivery);
  }

  /** `previous` is the prefix of the receipt packed before. Gives this one's. */
  packReceipt(start: number, packer: Packer, previous: string | undefined): string | undefined {
    if (!this.#isLeased(start)) {
      packer.text("");
      packer.word(NONE);
      return undefined;
    }
    const prefix = this.origin.receiptPrefix;
    packer.text(prefix === previous ? undefined : prefix);
    packer.words(this.#view, start + Fixed.Delivery, NAME_SIZE);
    return prefix;
  }

  digits(start: number, field: Fixed.Id | Fixed.Delivery): string {
    return this.#bytes.toString("hex", start + field, start + field + NAME_SIZE);
  }

  headers(start: number): Record<string, string> {
    const pairs = this.#pairs(this.#find(start, Field.Headers), (at) => this.#text(at));
    // Unlike assignment, this keeps a header named `__proto__`.
    return Object.fromEntries(pairs);
  }

  rawKey(start: number): Buffer | null {
    return this.#blob(this.#rawKeyAt(start));
  }

  rawHeaders(start: number): RawHeader[] {
    return this.#pairs(this.#skip(this.#rawKeyAt(start)), (at) => this.#blob(at)) as RawHeader[];
  }

  isTombstone(start: number): boolean {
    const native = this.#find(start, Field.Native);
    return this.word(native) !== NONE && this.#bytes[native + 4] === 1;
  }

  priority(start: number): number {
    const at = this.#extra(start, Extra.Priority);
    return at === null ? 0 : this.#view.getInt32(at, true);
  }

  /** In microseconds, and 0 for none. */
  scheduledAt(start: number): number {
    const at = this.#extra(start, Extra.ScheduledAt);
    return at === null ? 0 : this.#view.getFloat64(at, true);
  }

  tenant(start: number): string | null {
    const at = this.#extra(start, Extra.Tenant);
    return at === null ? null : this.#text(at);
  }

  detail(start: number): string | null {
    const at = this.#extra(start, Extra.Tenant);
    return at === null ? null : this.#text(this.#skip(at));
  }

  /** Most messages have no extras. */
  #extra(start: number, field: Extra): number | null {
    const extras = this.#find(start, Field.Extras);
    return this.word(extras) === NONE ? null : extras + 4 + field;
  }

  #isLeased(start: number): boolean {
    return this.float(start, Fixed.Deadline) !== 0;
  }

  /** The headers follow the key, both in a message and in its native part. */
  #rawKeyAt(start: number): number {
    const native = this.#find(start, Field.Native);
    return this.word(native) === NONE ? this.#find(start, Field.Key) : native + 4 + FLAG_SIZE;
  }

  #pairs<T>(blob: number, read: (at: number) => T): [T, T][] {
    const end = this.#skip(blob);
    const pairs: [T, T][] = [];
    for (let name = blob + 4; name < end; name = this.#skip(this.#skip(name))) {
      pairs.push([read(name), read(this.#skip(name))]);
    }
    return pairs;
  }

  #find(start: number, field: Field): number {
    return this.#skipMany(start + Fixed.End, field);
  }

  #skipMany(from: number, blobs: number): number {
    let at = from;
    for (let skipped = 0; skipped < blobs; skipped++) at = this.#skip(at);
    return at;
  }

  #skip(at: number): number {
    const length = this.word(at);
    return length === NONE ? at + 4 : at + 4 + length;
  }

  #blob(at: number): Buffer | null {
    const length = this.word(at);
    if (length === NONE) return null;
    return copyOf(this.#memory, this.#bytes.byteOffset + at + 4, length);
  }

  #text(at: number): string | null {
    const length = this.word(at);
    return length === NONE ? null : this.#bytes.toString(undefined, at + 4, at + 4 + length);
  }
}
