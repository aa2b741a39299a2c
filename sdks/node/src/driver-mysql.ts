// The adapter for mysql2, with callbacks or with promises.

import type { EventEmitter } from "node:events";
import { type Adapter, type Answer, has, type Statement, type Uses } from "./adapter.js";

interface Header {
  affectedRows: number;
  serverStatus: number;
}

interface Connection extends EventEmitter {
  connection?: { stream?: { unref?(): void } };
  query<T>(options: object | string): Promise<[T]>;
  beginTransaction(): unknown;
  unprepare(): unknown;
  release(): void;
  destroy(): void;
}

interface Pool {
  getConnection(): Promise<Connection>;
  releaseConnection(): unknown;
}

/** Flags of the server's status. */
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

export function mysql2(given: unknown): Uses | undefined {
  const it = has<{ promise(): unknown }>(given, "promise") ? given.promise() : given;
  if (has<Pool>(it, "getConnection", "releaseConnection")) {
    return { isAsync: true, outbox: { dialect: "mysql", run: (each) => borrow(it, each) } };
  }
  if (!has<Connection>(it, "beginTransaction", "unprepare")) return undefined;
  const tx: Adapter = {
    dialect: "mysql",
    run: (statement) => run(it, statement),
    inTransaction: async () => ((await status(it)) & (IN_TRANSACTION | AUTOCOMMIT)) !== AUTOCOMMIT,
  };
  return { isAsync: true, tx, takeOver: () => takeOver(it) };
}

/** Not prepared, because the server would keep each of the outbox's many different statements. */
async function run(connection: Connection, { sql, params, isQuery }: Statement): Promise<Answer> {
  const options = { sql, values: params, rowsAsArray: true, nestTables: false };
  const [result] = await connection.query<string[][] & Header>(options);
  return isQuery ? result : result.affectedRows;
}

/** Asks the server, because the driver does not hear that a deadlock has ended a transaction. */
async function status(connection: Connection): Promise<number> {
  return (await connection.query<Header>("DO 0"))[0].serverStatus;
}

async function runAlone(connection: Connection, statement: Statement): Promise<Answer> {
  const flags = await status(connection);
  if (flags & IN_TRANSACTION) throw new Error("its connection has a transaction open");
  const answer = await run(connection, statement);
  if (!(flags & AUTOCOMMIT)) await connection.query("COMMIT");
  return answer;
}

async function borrow(pool: Pool, statement: Statement): Promise<Answer> {
  const connection = await pool.getConnection();
  try {
    const answer = await runAlone(connection, statement);
    connection.release();
    return answer;
  } catch (error) {
    connection.destroy();
    throw error;
  }
}

function takeOver(connection: Connection): Adapter {
  // A lost connection also fails its next statement. An unheard `error` event ends the process.
  connection.on("error", () => {});
  connection.connection?.stream?.unref?.();
  return {
    dialect: "mysql",
    run: (statement) => runAlone(connection, statement),
    close: () => connection.destroy(),
  };
}
