// How an application uses each driver. Given a database, each of these gives:
//
//   source                 what it passes as `outbox`
//   transaction(body)      commits unless `body(tx)` throws
//   savepoint(tx, body)    the same, within `tx`
//   execute(tx, sql)
//   close()
//   isSynchronous          whether `body` must not await

import { createRequire } from "node:module";
import { PrismaBetterSqlite3 } from "@prisma/adapter-better-sqlite3";
import { PrismaMariaDb } from "@prisma/adapter-mariadb";
import { PrismaPg } from "@prisma/adapter-pg";
import { drizzle as drizzleOnSqlite } from "drizzle-orm/better-sqlite3";
import { drizzle as drizzleOnMysql } from "drizzle-orm/mysql2";
import { drizzle as drizzleOnPg } from "drizzle-orm/node-postgres";
import { drizzle as drizzleOnPostgresJs } from "drizzle-orm/postgres-js";
import makeKnex from "knex";
import { CamelCasePlugin, Kysely, MysqlDialect, PostgresDialect, SqliteDialect, sql } from "kysely";
import postgres3 from "postgres-3";
import { Database, mysql, mysqlWithCallbacks, pg, postgres } from "./index.mjs";

const require = createRequire(import.meta.url);

const pgPool = (url) => new pg.Pool({ connectionString: url });

async function between(execute, [begin, commit, rollback], body) {
  await execute(begin);
  try {
    await body();
  } catch (error) {
    await execute(rollback);
    throw error;
  }
  await execute(commit);
}

function savepointBy(execute) {
  const statements = ["SAVEPOINT s", "RELEASE SAVEPOINT s", "ROLLBACK TO SAVEPOINT s"];
  return (tx, body) =>
    between(
      (text) => execute(tx, text),
      statements,
      () => body(tx),
    );
}

function onPool(source, borrow) {
  const execute = (tx, text) => tx.query(text);
  const transaction = async (body) => {
    const tx = await borrow(source);
    const statements = ["BEGIN", "COMMIT", "ROLLBACK"];
    await between(
      (text) => tx.query(text),
      statements,
      () => body(tx),
    ).finally(() => tx.release());
  };
  return {
    source,
    transaction,
    savepoint: savepointBy(execute),
    execute,
    close: () => source.end(),
  };
}

function onPostgresJs(source) {
  return {
    source,
    transaction: (body) => source.begin(body),
    savepoint: (tx, body) => tx.savepoint(body),
    execute: (tx, text) => tx.unsafe(text),
    close: () => source.end(),
  };
}

function onBetterSqlite3(path) {
  const source = new Database(path);
  const transaction = (body) => source.transaction(body)(source);
  return {
    source,
    transaction,
    savepoint: (_, body) => transaction(body),
    execute: (tx, text) => tx.exec(text),
    close: () => source.close(),
    isSynchronous: true,
  };
}

function onKnex(client, connection) {
  const source = makeKnex({ client, connection, useNullAsDefault: true });
  return {
    source,
    transaction: (body) => source.transaction(body),
    savepoint: (tx, body) => tx.transaction(body),
    execute: (tx, text) => tx.raw(text),
    close: () => source.destroy(),
  };
}

function onKysely(dialect) {
  const source = new Kysely({ dialect, plugins: [new CamelCasePlugin()] });
  const execute = (tx, text) => sql.raw(text).execute(tx);
  return {
    source,
    transaction: (body) => source.transaction().execute(body),
    savepoint: savepointBy(execute),
    execute,
    close: () => source.destroy(),
  };
}

function onDrizzle(source) {
  const isSynchronous = source.$client instanceof Database;
  return {
    source,
    transaction: (body) => source.transaction(body),
    savepoint: (tx, body) => tx.transaction(body),
    execute: (tx, text) => (isSynchronous ? tx.run(text) : tx.execute(text)),
    close: () => (isSynchronous ? source.$client.close() : source.$client.end()),
    isSynchronous,
  };
}

function onPrisma(provider, adapter) {
  const { PrismaClient } = require(`./node_modules/.generated/${provider}`);
  const transactionOptions = { maxWait: 60_000, timeout: 60_000 };
  const source = new PrismaClient({ adapter, transactionOptions });
  return {
    source,
    transaction: (body) => source.$transaction(body),
    savepoint: (tx, body) => tx.$transaction(body),
    execute: (tx, text) => tx.$executeRawUnsafe(text),
    close: () => source.$disconnect(),
  };
}

function mariaDbOptions(url) {
  const { hostname, port, username, pathname } = new URL(url);
  return { host: hostname, port: Number(port), user: username, database: pathname.slice(1) };
}

const QUIET = { onnotice() {} };

export const APPLICATIONS = {
  postgres: {
    pg: (url) => onPool(pgPool(url), (pool) => pool.connect()),
    "postgres.js 3": (url) => onPostgresJs(postgres3(url, QUIET)),
    "postgres.js 4": (url) => onPostgresJs(postgres(url, QUIET)),
    Knex: (url) => onKnex("pg", url),
    Kysely: (url) => onKysely(new PostgresDialect({ pool: pgPool(url) })),
    "Drizzle with pg": (url) => onDrizzle(drizzleOnPg(pgPool(url))),
    "Drizzle with postgres.js": (url) => onDrizzle(drizzleOnPostgresJs(postgres(url, QUIET))),
    Prisma: (url) => onPrisma("postgresql", new PrismaPg({ connectionString: url })),
  },
  mysql: {
    mysql2: (url) => onPool(mysql.createPool(url), (pool) => pool.getConnection()),
    Knex: (url) => onKnex("mysql2", url),
    Kysely: (url) => onKysely(new MysqlDialect({ pool: mysqlWithCallbacks.createPool(url) })),
    Drizzle: (url) => onDrizzle(drizzleOnMysql(mysql.createPool(url))),
    Prisma: (url) => onPrisma("mysql", new PrismaMariaDb(mariaDbOptions(url))),
  },
  sqlite: {
    "better-sqlite3": onBetterSqlite3,
    Knex: (filename) => onKnex("better-sqlite3", { filename }),
    Kysely: (path) => onKysely(new SqliteDialect({ database: new Database(path) })),
    Drizzle: (path) => onDrizzle(drizzleOnSqlite(new Database(path))),
    Prisma: (path) => onPrisma("sqlite", new PrismaBetterSqlite3({ url: `file:${path}` })),
  },
};
