// What Ackline needs of an application's database driver.

/** One statement for an {@link Adapter} to run. */
export interface Statement {
  /** With one placeholder for each parameter, in order. */
  sql: string;
  params: string[];
  /** Whether it returns rows. Otherwise its answer is how many rows it changed. */
  isQuery: boolean;
}

/** A query's rows, each a list of text, or how many rows another statement changed. */
export type Answer = string[][] | number;

/**
 * Runs Ackline's statements through a driver that it does not know. As `tx` it stands for an open
 * transaction. As `outbox` it commits each statement by itself, outside any of the application's.
 */
export interface Adapter {
  readonly dialect: "postgres" | "sqlite" | "mysql";
  /** How the driver marks parameters: by default `$1` on PostgreSQL, and `?` elsewhere. */
  readonly placeholders?: "?" | "$1" | "%s" | ":p1" | undefined;
  /** Runs the statement, and does nothing else. A synchronous driver must not return a promise. */
  run(statement: Statement): Answer | PromiseLike<Answer>;
  /** Asked of a `tx` before anything is written, so that one in autocommit is refused. */
  inTransaction?(): boolean | PromiseLike<boolean>;
  /** Called when Ackline is through with an adapter that the `outbox` function gave it. */
  close?(): unknown;
}

/** @internal What an object that the application passed is good for. */
export interface Uses {
  /** Whether its transactions can await a call. */
  isAsync: boolean;
  tx?: Adapter | undefined;
  /** If the application may go on using it meanwhile. */
  outbox?: Adapter | undefined;
  /** Makes an outbox of a connection that is Ackline's alone. */
  takeOver?: (() => Adapter) | undefined;
}

/** @internal */
export function styleOf({ dialect, placeholders }: Adapter): [string, string] {
  return [dialect, placeholders ?? (dialect === "postgres" ? "$1" : "?")];
}

/** @internal Takes a statement as the core writes it. */
export function parseStatement(json: string): Statement | null | false {
  const parsed = JSON.parse(json);
  return parsed && { sql: parsed.sql, params: parsed.params, isQuery: parsed.is_query };
}

/** @internal Whether `value` is the kind of object that has these methods. */
export function has<T>(value: unknown, ...methods: (keyof T)[]): value is T {
  return methods.every((name) => typeof (value as T | undefined)?.[name] === "function");
}
