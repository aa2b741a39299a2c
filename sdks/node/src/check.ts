// Checks what JavaScript would otherwise coerce or ignore. The core judges the values.

import { types } from "node:util";
import { InvalidArgumentError } from "./errors.js";

export function wrongType(name: string, expected: string, value: unknown): TypeError {
  const type = typeof value === "object" ? (value?.constructor?.name ?? "null") : typeof value;
  return new TypeError(`${name} must be ${expected}, got ${type}`);
}

export function text(name: string, value: unknown): string {
  if (typeof value !== "string") throw wrongType(name, "a string", value);
  if (!value.isWellFormed()) {
    throw new InvalidArgumentError(
      `${name} holds a lone surrogate; pass valid Unicode text, or bytes`,
    );
  }
  return value;
}

export function number(name: string, value: unknown): number {
  if (typeof value !== "number") throw wrongType(name, "a number", value);
  return value;
}

export function boolean(name: string, value: unknown): boolean {
  if (typeof value !== "boolean") throw wrongType(name, "a boolean", value);
  return value;
}

export function callable<F>(name: string, value: F): F {
  if (typeof value !== "function") throw wrongType(name, "a function", value);
  return value;
}

/** Takes milliseconds. */
export function seconds(name: string, value: unknown): number {
  return number(name, value) / 1000;
}

/** Takes a `Date`. */
export function micros(name: string, value: unknown): number {
  if (!types.isDate(value)) throw wrongType(name, "a Date", value);
  if (Number.isNaN(value.getTime())) throw new InvalidArgumentError(`${name} is not a valid date`);
  return value.getTime() * 1000;
}

/** Strings and bytes can be iterated too, but each is one value. */
export function isCollection(value: unknown): value is Iterable<unknown> {
  return (
    typeof value === "object" &&
    value !== null &&
    Symbol.iterator in value &&
    !ArrayBuffer.isView(value)
  );
}

export function collection<T>(name: string, value: Iterable<T>): Iterable<T> {
  if (!isCollection(value)) throw wrongType(name, "an array or another iterable", value);
  return value;
}

/** The names and values of an object, or of a Map or another iterable of pairs. */
export function entries(name: string, value: unknown): Iterable<unknown> {
  if (typeof value !== "object" || value === null) {
    throw wrongType(name, "an object or a Map", value);
  }
  return Symbol.iterator in value ? (value as Iterable<unknown>) : Object.entries(value);
}

export function pair(name: string, value: unknown): unknown[] {
  if (!Array.isArray(value)) throw wrongType(name, "a name and a value", value);
  return value;
}

export function optional<V, T>(
  check: (name: string, value: V) => T,
  name: string,
  value: V | null | undefined,
): T | undefined {
  return value === undefined || value === null ? undefined : check(name, value);
}

export function hasTx<T extends { tx?: unknown }>(
  given: T | undefined,
): given is T & { tx: object } {
  const tx = given?.tx;
  return tx !== undefined && tx !== null;
}

const NO_OPTIONS = Object.freeze({});

/** Refuses unknown options. */
export function known<T extends object>(given: T | undefined, names: readonly (keyof T)[]): T {
  if (given === undefined) return NO_OPTIONS as T;
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw wrongType("the options", "an object", given);
  }
  for (const name in given) {
    if (!names.includes(name)) {
      const list = names.join(", ");
      throw new InvalidArgumentError(
        `unknown option ${JSON.stringify(name)}; the options are ${list}`,
      );
    }
  }
  return given;
}

/** Refuses unknown options, and throws the reason of a `signal` that has already aborted. */
export function options<T extends { signal?: AbortSignal | undefined }>(
  given: T | undefined,
  ...names: (keyof T)[]
): T {
  names.push("signal");
  const checked = known(given, names);
  const { signal } = checked;
  if (signal !== undefined) {
    if (typeof signal?.throwIfAborted !== "function") {
      throw wrongType("signal", "an AbortSignal", signal);
    }
    signal.throwIfAborted();
  }
  return checked;
}
