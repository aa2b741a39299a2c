"""What every driver's adapter must do, on each of its databases and paths."""

import asyncio
import functools
import logging
import uuid
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta, timezone

import pytest
from databases import empty_database, servers
from drivers import DRIVERS, Undo, done, without_a_loop
from support import DEADLINE, texts

import ackline
import ackline.aio

CASES = [
    pytest.param(driver, kind, route, id=f"{driver.__name__}-{kind}-{route}")
    for driver in DRIVERS
    for kind in driver.kinds
    for route in (["native", "outbox"] if kind == "postgres" else ["outbox"])
    if kind in servers()
]


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    """Tests share them, and keep apart by their topics."""
    with ExitStack() as stack:

        @functools.cache
        def database(kind, purpose):
            made = stack.enter_context(empty_database(kind, tmp_path_factory.mktemp(purpose)))
            made.execute("CREATE TABLE invoices (topic varchar(64), note varchar(64))")
            return made

        yield database


class Shop:
    """An application with one driver, one client and one subscription."""

    def __init__(self, driver, client, elsewhere):
        self.driver, self.client, self.elsewhere = driver, client, elsewhere
        self.topic = uuid.uuid4().hex
        self.transaction = driver.transaction

    async def publish(self, payload, **options):
        return await done(self.client.publish(self.topic, payload, **options))

    async def lease(self, count, **options):
        leased = []
        while len(leased) < count:
            more = await done(self.client.lease_topic(self.topic, "s", wait=DEADLINE, **options))
            assert more, "nothing arrived"
            leased += more
        return leased

    async def arrivals(self):
        """The texts of all that has been committed. A last message shows that there is no more."""
        async with self.transaction() as tx:
            await self.publish("last", tx=tx)
        arrived = []
        while "last" not in arrived:
            arrived += texts(await self.lease(1))
        return arrived[:-1]

    async def invoice(self, tx, note):
        await self.driver.execute(tx, f"INSERT INTO invoices VALUES ('{self.topic}', '{note}')")

    def invoices(self):
        query = f"SELECT note FROM invoices WHERE topic = '{self.topic}' ORDER BY note"
        return self.driver.database.execute(query)


def conformance(test):
    @pytest.mark.parametrize(("driver", "kind", "route"), CASES)
    def run(driver, kind, route, databases, caplog):
        async def play():
            database = databases(kind, "shop")
            async with driver(database) as own, driver(databases(kind, "other")) as other:
                url = database.url if route == "native" else "memory://"
                connect = ackline.aio.connect if driver.is_async else ackline.connect
                client = await own.enter(await done(connect(url, outbox=await own.outbox())))
                shop = Shop(own, client, other)
                await done(client.subscribe(shop.topic, "s"))
                await test(shop)

        (asyncio.run if driver.is_async else without_a_loop)(play())
        assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == []

    return run


@conformance
async def test_a_publish_commits_and_rolls_back_with_the_applications_rows(shop):
    with suppress(Undo):
        async with shop.transaction() as tx:
            await shop.publish("first statement", tx=tx)
            await shop.invoice(tx, "undone")
            await done(shop.client.publish_batch(shop.topic, ["undone", "too"], tx=tx))
            raise Undo
    async with shop.transaction() as tx:
        await shop.invoice(tx, "kept")
        await shop.publish("before", tx=tx)
        with suppress(Undo):
            async with shop.driver.savepoint(tx):
                await shop.publish("in a savepoint", tx=tx)
                raise Undo
        await shop.publish("after", tx=tx)
        assert shop.invoices() == []
    assert (await shop.arrivals(), shop.invoices()) == (["before", "after"], ["kept"])


@conformance
async def test_bytes_and_every_option_arrive_as_they_were_given(shop):
    odd = "'\" ? %s :p1 $1 {a,b} \\ \0 é😀"
    options = {"key": odd, "headers": {"odd": odd}, "tenant": "ünï'code", "priority": 3}
    hour, payload = timedelta(hours=1), bytes(range(256))
    later = [
        ackline.Outgoing("delayed", delay=hour),
        ackline.Outgoing("timed", at=datetime.now(timezone.utc) + hour),
    ]
    async with shop.transaction() as tx:
        await done(shop.client.publish_batch(shop.topic, iter(later), tx=tx))
        ids = [await shop.publish(payload, dedup_id=odd, tx=tx, **options)]
        await shop.publish("repeat", dedup_id=odd, tx=tx)
        ids += await done(shop.client.publish_batch(shop.topic, [b"", [1, 2], "007"], tx=tx))
    leased = await shop.lease(4)
    assert [message.id for message in leased] == ids
    assert [message.payload for message in leased] == [payload, b"", b"[1,2]", b"007"]
    assert {name: getattr(leased[0], name) for name in options} == options
    stats = await done(shop.client.stats(shop.topic, "s"))
    assert (stats.delayed, stats.lag) == (2, 6)


@conformance
async def test_autocommit_a_pool_and_another_database_are_refused(shop):
    with pytest.raises(ackline.InvalidArgumentError, match="autocommit"):
        await shop.publish("at once", tx=await shop.driver.autocommitting())
    with pytest.raises(ackline.InvalidArgumentError, match=r"tx must be|autocommit"):
        await shop.publish("on a pool", tx=await shop.driver.outbox())
    with pytest.raises(ackline.InvalidArgumentError, match="tx is not in") as raised:
        async with shop.elsewhere.transaction() as tx:
            await shop.publish("lost", tx=tx)
    assert raised.value.__cause__ is not None
    assert await shop.arrivals() == []


@conformance
async def test_a_second_ack_is_stale_unless_the_first_rolled_back(shop):
    await done(shop.client.publish_batch(shop.topic, ["a", "b"]))
    leased = await shop.lease(2, visibility=3600)
    with suppress(Undo):
        async with shop.transaction() as tx:
            assert await done(shop.client.ack_message(leased[0], tx=tx)) is True
            raise Undo
    async with shop.transaction() as tx:
        assert await done(shop.client.ack_messages(leased, tx=tx)) == [True, True]
        await shop.invoice(tx, "once")
    with pytest.raises(ackline.StaleError):
        async with shop.transaction() as tx:
            await shop.invoice(tx, "twice")
            await done(leased[1].ack(tx=tx))
    assert shop.invoices() == ["once"]


@conformance
async def test_a_consumer_counts_a_commit_and_retries_a_rollback(shop):
    async def handle(message):
        with suppress(Undo):
            async with shop.transaction() as tx:
                await done(message.ack(tx=tx))
                await shop.invoice(tx, f"{message.text()} {message.attempt}")
                if (message.text(), message.attempt) == ("shaky", 1):
                    raise Undo

    handler = handle if shop.driver.is_async else lambda it: without_a_loop(handle(it))
    await done(shop.client.publish_batch(shop.topic, ["shaky", "sound"]))
    options = {"backoff": 0.001, "exit_on_empty": True}
    consumer = await done(shop.client.consume(shop.topic, "s", handler, **options))
    assert await done(consumer.join(DEADLINE))
    stats = consumer.stats()
    assert (stats.received, stats.acked, stats.failed, stats.unconfirmed) == (3, 2, 1, 0)
    assert shop.invoices() == ["shaky 2", "sound 1"]
