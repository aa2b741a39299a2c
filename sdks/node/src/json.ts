// The JSON of the calls that share one entry point: snake case, seconds and microseconds.

import { types } from "node:util";
import * as check from "./check.js";
import type { CallOptions, Position } from "./options.js";

const DURATIONS = new Set(["retention", "max_age", "dedup_window", "oldest_age"]);
const TIMES = new Set(["due_at"]);

/** Writes non-finite numbers as text, because `null` would ask for the default. */
export function request(fields: object): string {
  return JSON.stringify(fields, (_, value) =>
    typeof value === "number" && !Number.isFinite(value) ? String(value) : value,
  );
}

/** `durations` names the fields that hold seconds. */
export function reply<T>(json: string, durations: ReadonlySet<string> = DURATIONS): T {
  const value = JSON.parse(json);
  const convert = (one: unknown) => report(one, durations);
  return (Array.isArray(value) ? value.map(convert) : convert(value)) as T;
}

function report(value: unknown, durations: ReadonlySet<string>): unknown {
  if (typeof value !== "object" || value === null) return value;
  const field = ([name, value]: [string, number | null]) => {
    const camel = name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
    if (durations.has(name)) return [`${camel}Ms`, value && Math.round(value * 1e6) / 1000];
    return [camel, TIMES.has(name) && value !== null ? date(value) : value];
  };
  return Object.fromEntries(Object.entries(value).map(field));
}

/** For each option but `signal`, the function that checks it and gives its form in the request. */
type Encoders<Options> = {
  [Name in Exclude<keyof Options, "signal">]: (
    name: string,
    value: NonNullable<Options[Name]>,
  ) => unknown;
};

/** The options of one call. The compiler refuses a table that leaves one out. */
export class OptionTable<Options extends CallOptions> {
  /** The fields that are durations, as the core names them. */
  readonly durations: ReadonlySet<string>;
  readonly #encoders: Encoders<Options>;
  readonly #names: (keyof Encoders<Options> & string)[];

  constructor(encoders: Encoders<Options>) {
    this.#encoders = encoders;
    this.#names = Object.keys(encoders) as (keyof Encoders<Options> & string)[];
    this.durations = new Set(this.#names.filter((name) => name.endsWith("Ms")).map(fieldName));
  }

  /** Checks the options, and gives the request's fields for them. */
  encode(options: Options | undefined): object {
    const given = check.options(options, ...this.#names);
    return Object.fromEntries(
      this.#names.map((name) => [
        fieldName(name),
        check.optional<never, unknown>(this.#encoders[name], name, given[name] as never),
      ]),
    );
  }
}

function fieldName(option: string): string {
  return option.replace(/Ms$/, "").replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

export function date(micros: number): Date {
  return new Date(micros / 1000);
}

export function position(name: string, value: Position): unknown {
  if (typeof value === "string") return value;
  if (typeof value === "number") return { offset: value };
  if (types.isDate(value)) return { time: value.getTime() * 1000 };
  throw check.wrongType(name, '"earliest", "latest", an offset or a Date', value);
}
