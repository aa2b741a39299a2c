// The adapters for pg and postgres.js.

import type { EventEmitter } from "node:events";
import { type Adapter, type Answer, has, type Statement, type Uses } from "./adapter.js";

interface PgClient extends EventEmitter {
  query(config: object): Promise<{ rows: string[][]; rowCount: number | null }>;
  escapeLiteral(text: string): string;
  getTransactionStatus?(): string | null;
  release?(destroy: boolean): void;
  unref?(): void;
  end(): Promise<void>;
}

interface PgPool {
  totalCount: number;
  query(): unknown;
  connect(): Promise<PgClient>;
}

interface Sql {
  unsafe(sql: string, params: string[]): { values(): Promise<string[][] & { count: number }> };
  savepoint?: unknown;
  release?: unknown;
}

/** For a driver that cannot tell. The two times are equal only in a transaction's first statement. */
const PROBE: Statement = {
  sql: "SELECT CAST(transaction_timestamp() <> statement_timestamp() AS text)",
  params: [],
  isQuery: true,
};

const isTrue = (answer: Answer) => String(answer) === "true";

/** A lost connection also fails its statement. An `error` event with no listener ends the process. */
const ignore = () => {};

export function pg(given: unknown): Uses | undefined {
  if (has<PgClient>(given, "query", "escapeLiteral")) {
    const tx: Adapter = {
      dialect: "postgres",
      run: (statement) => run(given, statement),
      inTransaction: () => inTransaction(given),
    };
    return { isAsync: true, tx, takeOver: () => takeOver(given) };
  }
  if (!has<PgPool>(given, "query", "connect") || !("totalCount" in given)) return undefined;
  return { isAsync: true, outbox: { dialect: "postgres", run: (it) => borrow(given, it) } };
}

async function run(client: PgClient, { sql, params, isQuery }: Statement): Promise<Answer> {
  const { rows, rowCount } = await client.query({ text: sql, values: params, rowMode: "array" });
  return isQuery ? rows : (rowCount ?? 0);
}

function inTransaction(client: PgClient): boolean | Promise<boolean> {
  const status = client.getTransactionStatus?.();
  return status === undefined ? run(client, PROBE).then(isTrue) : status === "T" || status === "E";
}

async function runAlone(client: PgClient, statement: Statement): Promise<Answer> {
  if (await inTransaction(client)) throw new Error("its connection has a transaction open");
  return run(client, statement);
}

async function borrow(pool: PgPool, statement: Statement): Promise<Answer> {
  const client = (await pool.connect()).on("error", ignore);
  try {
    const answer = await runAlone(client, statement);
    client.off("error", ignore).release?.(false);
    return answer;
  } catch (error) {
    client.release?.(true);
    throw error;
  }
}

function takeOver(client: PgClient): Adapter {
  client.on("error", ignore).unref?.();
  return {
    dialect: "postgres",
    run: (statement) => runAlone(client, statement),
    close: () => (client.release ? client.release(true) : client.end()),
  };
}

export function postgresJs(given: unknown): Uses | undefined {
  if (typeof given !== "function" || !has<Sql>(given, "unsafe")) return undefined;
  const run = async ({ sql, params, isQuery }: Statement): Promise<Answer> => {
    const result = await given.unsafe(sql, params).values();
    return isQuery ? [...result] : (result.count ?? 0);
  };
  const adapter: Adapter = { dialect: "postgres", run };
  if (given.savepoint) return { isAsync: true, tx: adapter };
  if (!given.release) return { isAsync: true, outbox: adapter };
  // A reserved connection, on which the application sends its own BEGIN.
  return { isAsync: true, tx: { ...adapter, inTransaction: () => run(PROBE).then(isTrue) } };
}
