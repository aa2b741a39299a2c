// Recognises a driver's objects by their methods, so that no driver is imported.

import { types } from "node:util";
import { type Adapter, has, type Uses } from "./adapter.js";
import { mysql2 } from "./driver-mysql.js";
import { pg, postgresJs } from "./driver-postgres.js";
import { betterSqlite3 } from "./driver-sqlite.js";
import { knex, kysely, prisma } from "./query-builders.js";

export const DRIVERS = "pg, postgres.js, mysql2, better-sqlite3, Knex, Kysely, Drizzle or Prisma";

const RECOGNISERS = [adapter, prisma, knex, kysely, drizzle, pg, postgresJs, mysql2, betterSqlite3];

export function usesOf(given: unknown): Uses | undefined {
  for (const recognise of RECOGNISERS) {
    const uses = recognise(given);
    if (uses !== undefined) return uses;
  }
  return undefined;
}

function adapter(given: unknown): Uses | undefined {
  if (!has<Adapter>(given, "run") || typeof given.dialect !== "string") return undefined;
  const isAsync = types.isAsyncFunction(given.run);
  return { isAsync, tx: given, outbox: given, takeOver: () => given };
}

interface Drizzle {
  selectDistinct(): unknown;
  session?: { client?: unknown };
}

/** Drizzle runs only SQL objects of its own making, so the statements go to its driver. */
function drizzle(given: unknown): Uses | undefined {
  return has<Drizzle>(given, "selectDistinct") ? usesOf(given.session?.client) : undefined;
}
