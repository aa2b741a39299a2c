// The outbox's loop, plain connections, and adapters of the user's own.

import assert from "node:assert/strict";
import { connect, StaleError } from "ackline";
import { DIALECTS, freshDatabase, open, query } from "./databases.mjs";
import { APPLICATIONS } from "./drivers/applications.mjs";
import { Database, mysql, mysqlWithCallbacks, pg, postgres } from "./drivers/index.mjs";
import {
  freshPath,
  program,
  recorder,
  run,
  subscribed,
  TIMEOUT_MS,
  test,
  until,
} from "./support.mjs";

const INVALID = { code: "invalid_argument" };
const AUTOCOMMIT = { ...INVALID, message: /autocommit/ };
const WAIT = { waitMs: TIMEOUT_MS };

async function withOutbox(t, outbox, { url = "memory://", logger = recorder() } = {}) {
  const client = await connect(url, { outbox, logger });
  t.after(() => client.close());
  await client.subscribe("t", "s");
  return client;
}

function on(dialects, title, body) {
  for (const dialect of DIALECTS.filter((name) => dialects.includes(name))) {
    test(`${title} (${dialect})`, async (t) => body(t, await freshDatabase(dialect), dialect));
  }
}

async function nextText(client) {
  return (await client.leaseTopic("t", "s", WAIT))[0].text();
}

on(DIALECTS, "a function's connection is kept, and replaced when lost", async (t, url, dialect) => {
  const opened = [];
  const outbox = async () => opened[opened.push(await open(dialect, url)) - 1];
  const [client, tx] = [await withOutbox(t, outbox), await open(dialect, url)];
  t.after(() => tx.end());
  const execute = (sql) => (dialect === "sqlite" ? tx.exec(sql) : tx.query(sql));
  await assert.rejects(async () => client.publish("t", "outside", { tx }), AUTOCOMMIT);
  assert.equal((await client.outboxStats()).depth, 0);
  assert.equal(opened.length, 1);

  if (dialect === "sqlite") opened[0].close();
  else if (dialect === "mysql") await execute(`KILL ${opened[0].threadId}`);
  else await execute(`SELECT pg_terminate_backend(${opened[0].processID})`);
  await execute("BEGIN");
  await client.publish("t", "inside", { tx });
  await execute("COMMIT");
  assert.equal(await nextText(client), "inside");
  await until(() => opened.length === 2);
});

on(DIALECTS, "an unclosed client with an outbox lets its process end", async (t, url, dialect) => {
  assert.deepEqual(await run(t, program("leaves-an-outbox.mjs"), dialect, url), ["0"]);
});

test("a forgotten client is collected, and its connection closed", async (t) => {
  await run(t, "--expose-gc", program("forgets-an-outbox.mjs"), freshPath());
});

test("close forwards what is waiting, and closes only Ackline's own connection", async (t) => {
  const [url, tx] = [freshPath(), new Database(freshPath())];
  const [reader, own] = [await subscribed(t, url), new Database(tx.name)];
  for (const outbox of [tx, () => own]) {
    const client = await connect(url, { outbox });
    tx.transaction(() => void client.publish("t", "last", { tx }))();
    await client.close();
    assert.equal((await reader.leaseTopic("t", "s")).length, 1);
  }
  assert.deepEqual([tx.open, own.open], [true, false]);
});

for (const [driver, start] of Object.entries(APPLICATIONS.sqlite)) {
  test(`the outbox stays out of an open SQLite transaction (${driver})`, async (t) => {
    const application = start(freshPath());
    const client = await withOutbox(t, application.source);
    t.after(application.close);
    const other = await subscribed(t);
    let stats;
    const body = async (tx) => {
      await client.publish("t", "undone", { tx });
      stats = client.outboxStats();
      // Time for the loop to go wrong, if it would.
      await other.leaseTopic("t", "s", { waitMs: 100 });
    };
    if (application.isSynchronous) {
      const database = application.source.$client ?? application.source;
      await body(database.exec("BEGIN"));
      database.exec("ROLLBACK");
    } else {
      const undone = (tx) => body(tx).then(() => Promise.reject(new Error("undo")));
      await assert.rejects(application.transaction(undone), /undo/);
    }
    assert.deepEqual(await stats, { depth: 0, oldestAgeMs: null, setAside: 0, reasons: [] });
    assert.equal((await client.stats("t", "s")).lag, 0);
  });
}

test("the outbox waits for SQLite's lock without holding the event loop", async (t) => {
  const tx = new Database(freshPath());
  const own = new Database(tx.name, { timeout: 10 * TIMEOUT_MS });
  const client = await withOutbox(t, () => own);
  const prepare = t.mock.method(own, "prepare");
  tx.exec("BEGIN EXCLUSIVE");
  const stats = client.outboxStats();
  await until(() => prepare.mock.calls.length > 1);
  tx.exec("COMMIT");
  assert.equal((await stats).depth, 0);
  assert.equal(own.pragma("busy_timeout", { simple: true }), 10 * TIMEOUT_MS);
  assert.match(await client.outboxMetrics(), /^ackline_outbox_depth 0$/m);
});

test("with a synchronous driver, every error is thrown before the call returns", async (t) => {
  const tx = new Database(freshPath());
  const [client, plain] = [await withOutbox(t, tx), await subscribed(t)];
  tx.exec("CREATE TRIGGER no BEFORE INSERT ON ackline_outbox BEGIN SELECT raise(ABORT, 'no'); END");
  tx.transaction(() => {
    assert.throws(() => client.publish("t", undefined, { tx }), TypeError);
    assert.throws(() => client.publish("t", "a", { tx, delay: 1 }), INVALID);
    assert.throws(() => client.publishBatch("", ["a"], { tx }), INVALID);
    assert.throws(() => client.ackMessages([7], { tx }), TypeError);
    assert.throws(() => client.publish("t", "a", { tx, signal: AbortSignal.abort() }), /abort/);
    assert.throws(() => plain.publish("t", "a", { tx }), { code: "unsupported" });
    assert.throws(() => client.publish("t", "a", { tx }), Database.SqliteError);
  })();
});

test("what is no transaction or outbox is refused, with what would be", async (t) => {
  const [client, refusal] = [
    await subscribed(t),
    { ...INVALID, message: /better-sqlite3.*Adapter/ },
  ];
  for (const given of [{}, "shop.db", false, () => ({})]) {
    assert.throws(() => client.publish("t", "a", { tx: given }), refusal);
    await assert.rejects(connect("memory://", { outbox: given }), refusal);
  }
  await assert.rejects(connect("memory://", { outbox: new pg.Client() }), /cannot be shared/);
  await client.publish("t", "a", { tx: null });
  assert.equal(await (await client.leaseTopic("t", "s"))[0].ack({ tx: undefined }), true);
});

test("a connect that fails closes the outbox's connection", async () => {
  const [own, cause] = [new Database(freshPath()), new Error("down")];
  await assert.rejects(connect("memory://", { outbox: () => own, inboxRetentionMs: 0 }), INVALID);
  assert.equal(own.open, false);
  const outbox = () => Promise.reject(cause);
  await assert.rejects(connect("memory://", { outbox }), { code: "unavailable", cause });
});

test("an adapter's wrong answer is an error, and never a success", async (t) => {
  const client = await withOutbox(t, new Database(freshPath()));
  for (const answer of [undefined, { changes: 1 }, [[1]]]) {
    const adapter = { dialect: "sqlite", run: async () => answer };
    await assert.rejects(client.publish("t", "a", { tx: adapter }), /adapter must return/);
    await assert.rejects(connect("memory://", { outbox: adapter }), /adapter must return/);
  }
});

test("a stale error, even as a cause, is no failure of a handler", async (t) => {
  const [tx, logger, errors] = [new Database(freshPath()), recorder(), []];
  const client = await withOutbox(t, tx, { logger });
  await client.publish("t", "a");
  const handle = (message) => {
    const ack = tx.transaction(() => void message.ack({ tx }));
    ack();
    try {
      ack();
    } catch (cause) {
      errors.push(cause.constructor);
      throw new Error("wrapped", { cause });
    }
  };
  const options = { exitOnEmpty: true, onError: (error) => errors.push(error) };
  const consumer = await client.consume("t", "s", handle, options);
  await consumer.join();
  assert.deepEqual([errors, logger.lines, consumer.stats().failed], [[StaleError], [], 0]);
});

on(["postgres"], "the server tells of autocommit where the driver cannot", async (t, url) => {
  const [sql, older] = [postgres(url), await open("postgres", url)];
  const [client, reserved] = [await withOutbox(t, sql, { url }), await sql.reserve()];
  t.after(() => Promise.all([reserved.release(), sql.end(), older.end()]));
  older.getTransactionStatus = undefined;
  for (const tx of [reserved, older]) {
    const execute = (text) => (tx === older ? tx.query(text) : tx.unsafe(text));
    await assert.rejects(client.publish("t", "outside", { tx }), AUTOCOMMIT);
    await execute("BEGIN");
    await client.publish("t", "inside", { tx });
    await execute("COMMIT");
    assert.equal(await nextText(client), "inside");
  }
  const [{ found }] = await query("postgres", url, "SELECT to_regclass('ackline_outbox') AS found");
  assert.equal(found, null);
});

on(["mysql"], "connections with callbacks and without autocommit work", async (t, url) => {
  const [pool, tx] = [mysqlWithCallbacks.createPool(url), mysqlWithCallbacks.createConnection(url)];
  pool.on("connection", (connection) => connection.query("SET autocommit = 0"));
  const client = await withOutbox(t, pool);
  t.after(() => Promise.all([pool.promise().end(), tx.promise().end()]));
  await tx.promise().query("SET autocommit = 0");
  await client.publish("t", "inside", { tx });
  await tx.promise().commit();
  assert.equal(await nextText(client), "inside");
});

on(
  ["postgres", "mysql"],
  "a pool's connection left in a transaction is not used",
  async (t, url, dialect) => {
    const isMysql = dialect === "mysql";
    const pool = isMysql
      ? mysql.createPool({ uri: url, connectionLimit: 1 })
      : new pg.Pool({ connectionString: url, max: 1 });
    t.after(() => pool.end());
    const tx = await (isMysql ? pool.getConnection() : pool.connect());
    await tx.query("BEGIN");
    tx.release();
    await assert.rejects(connect("memory://", { outbox: pool }), /has a transaction open/);
    await (await connect("memory://", { outbox: pool })).close();
  },
);
