// Empty databases for an application, on SQLite and on each SQL server of the tests.

import { readFileSync } from "node:fs";
import { after } from "node:test";
import { Database, mysql, pg } from "./drivers/index.mjs";
import { freshName, freshPath, serverUrls } from "./support.mjs";

const SERVERS = { postgres: serverUrls().find((url) => url.startsWith("postgres")) };
if (serverUrls().length > 0) {
  SERVERS.mysql = readFileSync(new URL("../../../.servers/mysql-url", import.meta.url), "utf8");
}

export const DIALECTS = ["sqlite", ...Object.keys(SERVERS).filter((name) => SERVERS[name])];

const drops = [];
after(() => Promise.all(drops.map((drop) => drop())));

/** Gives its URL or path. It is dropped after the file's tests. */
export async function freshDatabase(dialect) {
  if (dialect === "sqlite") return freshPath();
  const [server, name] = [SERVERS[dialect].trim(), freshName()];
  await query(dialect, server, `CREATE DATABASE ${name}`);
  const force = dialect === "postgres" ? " WITH (FORCE)" : "";
  drops.push(() => query(dialect, server, `DROP DATABASE ${name}${force}`));
  return Object.assign(new URL(server), { pathname: name }).href;
}

/** A plain connection. `end` closes it, whatever the driver. */
export async function open(dialect, url) {
  if (dialect === "mysql") return mysql.createConnection(url);
  if (dialect === "sqlite") {
    const database = new Database(url);
    return Object.assign(database, { end: () => database.close() });
  }
  const connection = new pg.Client(url);
  await connection.connect();
  return connection;
}

/** Runs one statement on a connection of its own, which sees only what has been committed. */
export async function query(dialect, url, sql) {
  const connection = await open(dialect, url);
  try {
    if (dialect === "postgres") return (await connection.query(sql)).rows;
    if (dialect === "mysql") return (await connection.query(sql))[0];
    const statement = connection.prepare(sql);
    return statement.reader ? statement.all() : statement.run();
  } finally {
    await connection.end();
  }
}
