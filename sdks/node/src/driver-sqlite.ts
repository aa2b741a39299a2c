// The adapter for better-sqlite3, which runs its statements on the event loop.

import { setTimeout as sleep } from "node:timers/promises";
import { type Adapter, type Answer, has, type Statement, type Uses } from "./adapter.js";

interface Database {
  inTransaction: boolean;
  prepare(sql: string): {
    raw(): { all(params: string[]): string[][] };
    run(params: string[]): { changes: number };
  };
  pragma(text: string, options?: { simple: true }): unknown;
  close(): void;
}

const PAUSE_MS = 5;
const LONGEST_WAIT_MS = 30_000;

export function betterSqlite3(given: unknown): Uses | undefined {
  if (!has<Database>(given, "prepare", "pragma")) return undefined;
  const tx: Adapter = {
    dialect: "sqlite",
    run: (statement) => run(given, statement),
    inTransaction: () => given.inTransaction,
  };
  const outbox: Adapter = { dialect: "sqlite", run: (statement) => runAlone(given, statement) };
  const takeOver = () => ({ ...outbox, close: () => given.close() });
  return { isAsync: false, tx, outbox, takeOver };
}

function run(database: Database, { sql, params, isQuery }: Statement): Answer {
  const prepared = database.prepare(sql);
  return isQuery ? prepared.raw().all(params) : prepared.run(params).changes;
}

/** Waits until the connection has no transaction and the file is not locked. */
async function runAlone(database: Database, statement: Statement): Promise<Answer> {
  const deadline = performance.now() + LONGEST_WAIT_MS;
  do {
    try {
      if (!database.inTransaction) return runWithoutWaiting(database, statement);
    } catch (error) {
      if (!String(Object(error).code).startsWith("SQLITE_BUSY")) throw error;
    }
    await sleep(PAUSE_MS, undefined, { ref: false });
  } while (performance.now() < deadline);
  throw new Error(`a transaction has kept it busy for ${LONGEST_WAIT_MS / 1000} s`);
}

/** SQLite's own wait would hold the event loop, which the lock's holder may need in order to commit. */
function runWithoutWaiting(database: Database, statement: Statement): Answer {
  const timeout = database.pragma("busy_timeout", { simple: true });
  database.pragma("busy_timeout = 0");
  try {
    return run(database, statement);
  } finally {
    database.pragma(`busy_timeout = ${timeout}`);
  }
}
