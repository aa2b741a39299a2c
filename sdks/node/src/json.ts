// The JSON of the calls that share one entry point: snake case, seconds and microseconds.

import { types } from "node:util";
import { wrongType } from "./check.js";
import type { Position } from "./options.js";

const DURATIONS = new Set(["retention", "max_age", "dedup_window", "oldest_age"]);
const TIMES = new Set(["due_at"]);

/** Writes non-finite numbers as text, because `null` would ask for the default. */
export function request(fields: object): string {
  return JSON.stringify(fields, (_, value) =>
    typeof value === "number" && !Number.isFinite(value) ? String(value) : value,
  );
}

export function reply<T>(json: string): T {
  const value = JSON.parse(json);
  return Array.isArray(value) ? (value.map(report) as T) : (report(value) as T);
}

function report(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(field));
}

function field([name, value]: [string, number | null]): [string, unknown] {
  const camel = name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  if (DURATIONS.has(name)) return [`${camel}Ms`, value && Math.round(value * 1e6) / 1000];
  return [camel, TIMES.has(name) && value !== null ? date(value) : value];
}

export function date(micros: number): Date {
  return new Date(micros / 1000);
}

export function position(name: string, value: Position): unknown {
  if (typeof value === "string") return value;
  if (typeof value === "number") return { offset: value };
  if (types.isDate(value)) return { time: value.getTime() * 1000 };
  throw wrongType(name, '"earliest", "latest", an offset or a Date', value);
}
