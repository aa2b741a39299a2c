// One suite for every driver, on each database and path that it has.

import assert from "node:assert/strict";
import { connect, InvalidArgumentError, Outgoing, StaleError } from "ackline";
import { DIALECTS, freshDatabase, query } from "./databases.mjs";
import { APPLICATIONS } from "./drivers/applications.mjs";
import { FOREVER_MS, freshName, range, recorder, TIMEOUT_MS, test, until } from "./support.mjs";

const UNDO = new Error("roll back");

/** A body yields what it would await, so that one text also serves the drivers that cannot. */
function adapt(application, body) {
  if (application.isSynchronous) return (tx) => void [...body(tx)];
  return async (tx) => {
    const steps = body(tx);
    for (let step = steps.next(); !step.done; ) {
      step = await Promise.resolve(step.value).then(
        () => steps.next(),
        (error) => steps.throw(error),
      );
    }
  };
}

class Shop {
  static async open(t, { dialect, url, start, path }) {
    const [application, logger, topic] = [start(url), recorder(), freshName()];
    const client = await (path === "native"
      ? connect(url, { logger })
      : connect("memory://", { logger, outbox: application.source }));
    t.after(() => client.close().finally(application.close));
    await client.subscribe(topic, "s");
    return Object.assign(new Shop(), { application, logger, topic, client, dialect, url });
  }

  async transaction(body, application = this.application) {
    await application.transaction(adapt(application, body));
  }

  write(tx, note) {
    return this.application.execute(tx, `INSERT INTO notes VALUES ('${this.topic}', '${note}')`);
  }

  async notes() {
    const sql = `SELECT note FROM notes WHERE topic = '${this.topic}' ORDER BY note`;
    return (await query(this.dialect, this.url, sql)).map((row) => row.note);
  }

  async lease(count) {
    const [messages, options] = [[], { waitMs: TIMEOUT_MS, visibilityMs: FOREVER_MS }];
    await until(async () => {
      return messages.push(...(await this.client.leaseTopic(this.topic, "s", options))) >= count;
    });
    return messages;
  }

  stats() {
    return this.client.stats(this.topic, "s");
  }
}

const CASES = {
  async "a publish commits and rolls back with the caller's rows"(shop) {
    const { client, topic, application } = shop;
    const place = function* (tx, name) {
      yield shop.write(tx, name);
      yield client.publish(topic, name, { tx });
    };
    const undone = function* (tx) {
      yield* place(tx, "undone");
      throw UNDO;
    };
    await assert.rejects(shop.transaction(undone), UNDO);
    await shop.transaction(function* (tx) {
      yield* place(tx, "first");
      try {
        yield application.savepoint(tx, adapt(application, undone));
      } catch (error) {
        assert.equal(error, UNDO);
      }
      yield* place(tx, "last");
    });
    const texts = (await shop.lease(2)).map((message) => message.text());
    assert.deepEqual(texts, ["first", "last"]);
    assert.deepEqual(await shop.notes(), ["first", "last"]);
  },

  async "every byte and every option arrives"(shop) {
    const { client, topic } = shop;
    const [payload, odd] = [Buffer.from(range(256)), "'\\\"? $1 :p1 %s \u{1f980}"];
    const options = { key: `\0${odd}`, headers: { [odd]: `\0${odd}` }, tenant: odd, priority: 2 };
    const items = [
      new Outgoing("delayed", { delayMs: FOREVER_MS }),
      new Outgoing("timed", { at: new Date(Date.now() + FOREVER_MS) }),
      new Outgoing([1, [2]], { dedupId: odd }),
      new Outgoing("repeat", { dedupId: odd }),
      "",
    ];
    let id, ids;
    await shop.transaction(function* (tx) {
      id = client.publish(topic, payload, { ...options, tx });
      yield id;
      ids = client.publishBatch(topic, items, { tx });
      yield ids;
    });
    const [first, list, empty] = await shop.lease(3);
    const { key, headers, tenant, priority } = first;
    assert.deepEqual({ key, headers, tenant, priority }, options);
    assert.deepEqual([first.id, first.payload], [await id, payload]);
    assert.deepEqual([list.id, list.json()], [(await ids)[2], [1, [2]]]);
    assert.deepEqual([empty.id, empty.text()], [(await ids)[4], ""]);
    const { delayed, lag } = await shop.stats();
    assert.deepEqual({ delayed, lag }, { delayed: 2, lag: 5 });
  },

  async "an ack commits once, and then rolls its transaction back as stale"(shop) {
    const { client, topic } = shop;
    await client.publishBatch(topic, range(3));
    const [one, ...others] = await shop.lease(3);
    const results = [];
    await shop.transaction(function* (tx) {
      yield results[results.push(client.ackMessage(one, { tx })) - 1];
      yield results[results.push(client.ackMessages(others, { tx })) - 1];
      yield shop.write(tx, "once");
    });
    assert.deepEqual(await Promise.all(results), [true, [true, true]]);
    const again = shop.transaction(function* (tx) {
      yield shop.write(tx, "twice");
      yield one.ack({ tx });
    });
    await assert.rejects(again, StaleError);
    assert.deepEqual(await shop.notes(), ["once"]);
    await until(async () => (await shop.stats()).lag === 0);
  },

  async "a consumer retries a rollback, and counts a commit as acked"(shop) {
    const { client, topic } = shop;
    await client.publish(topic, "order");
    const handle = (message) => {
      const invoice = function* (tx) {
        yield message.ack({ tx });
        yield shop.write(tx, `attempt ${message.attempt}`);
        if (message.attempt === 1) throw UNDO;
      };
      return shop.transaction(invoice).catch((error) => assert.equal(error, UNDO));
    };
    const consumer = await client.consume(topic, "s", handle, { exitOnEmpty: true, backoffMs: 0 });
    await consumer.join();
    assert.deepEqual(await consumer.stop(), { acked: 1, released: 0, unconfirmed: 0 });
    assert.deepEqual(await shop.notes(), ["attempt 2"]);
  },

  async "what would commit at once is refused, and so is another database"(shop, t, setting) {
    const { client, topic, application } = shop;
    const outside = async () => client.publish(topic, "outside", { tx: application.source });
    await assert.rejects(outside, { code: "invalid_argument", message: /autocommit|pool/ });

    const stranger = setting.start(setting.otherUrl);
    t.after(stranger.close);
    const publish = function* (tx) {
      yield client.publish(topic, "text", { tx });
    };
    await assert.rejects(shop.transaction(publish, stranger), (error) => {
      assert(error instanceof InvalidArgumentError && error.cause instanceof Error, error);
      return /^tx is not in the/.test(error.message);
    });

    await shop.transaction(publish);
    assert.equal((await shop.lease(1))[0].text(), "text");
    assert.equal((await shop.stats()).lag, 1);
  },
};

const settings = [];
for (const dialect of DIALECTS) {
  const [url, otherUrl] = [await freshDatabase(dialect), await freshDatabase(dialect)];
  await query(dialect, url, "CREATE TABLE notes (topic text, note text)");
  for (const [driver, start] of Object.entries(APPLICATIONS[dialect])) {
    for (const path of dialect === "postgres" ? ["native", "outbox"] : ["outbox"]) {
      settings.push({ dialect, url, otherUrl, driver, start, path });
    }
  }
}

for (const setting of settings) {
  for (const [title, body] of Object.entries(CASES)) {
    test(`${title} (${setting.driver}, ${setting.dialect}, ${setting.path})`, async (t) => {
      await body(await Shop.open(t, setting), t, setting);
    });
  }
}
