"""What `tx` and `outbox` need from Python, whichever the driver. test_drivers.py has the rest."""

import asyncio
import gc
import sqlite3
import threading
import weakref
from contextlib import closing
from functools import partial

import psycopg
import pytest
import sqlalchemy
from databases import empty_database, servers
from drivers import done
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import scoped_session, sessionmaker
from support import DEADLINE, texts, until

import ackline
import ackline.aio

on_postgres = pytest.mark.parametrize("kind", [kind for kind in servers() if kind == "postgres"])


@pytest.fixture
def opener(tmp_path):
    return partial(sqlite3.connect, tmp_path / "shop.db", timeout=DEADLINE)


@pytest.fixture
def db(opener):
    with closing(opener()) as connection:
        yield connection


@pytest.fixture
def app(opener):
    with ackline.connect("memory://", outbox=opener) as client:
        client.subscribe("t", "s")
        yield client


@pytest.fixture
def database(kind, tmp_path):
    with empty_database(kind, tmp_path) as database:
        yield database


def outbox_threads():
    return [thread for thread in threading.enumerate() if thread.name == "ackline-outbox"]


class Own:
    """An adapter of the application's, which runs each statement through a function."""

    dialect, placeholders = "sqlite", "?"

    def __init__(self, run):
        self.run = run


def committing(opener, sql, params, is_query):
    with closing(opener()) as connection, connection:
        cursor = connection.execute(sql, params)
        return cursor.fetchall() if is_query else max(cursor.rowcount, 0)


def test_no_driver_is_imported(run):
    program = """
        import sys, ackline, ackline.aio, ackline.adapters
        print(*(name.partition(".")[0] for name in sys.modules))
    """
    drivers = {"sqlite3", "psycopg", "psycopg2", "asyncpg", "pymysql", "sqlalchemy", "django"}
    assert drivers.isdisjoint(run(program).split())


def test_an_unknown_object_is_told_what_is_accepted(app, db):
    with pytest.raises(ackline.InvalidArgumentError, match=r"psycopg.*not sqlite3\.Cursor"):
        app.publish("t", "a", tx=db.cursor())
    with pytest.raises(ackline.InvalidArgumentError, match=r"engine.*not sqlite3\.Connection"):
        ackline.connect("memory://", outbox=db)
    with pytest.raises(ackline.InvalidArgumentError, match="must return a connection"):
        ackline.connect("memory://", outbox=list)
    with pytest.raises(ackline.InvalidArgumentError, match="alias") as raised:
        ackline.connect("memory://", outbox="postgres://me:hunter2@127.0.0.1/shop")
    assert "hunter2" not in str(raised.value)
    with pytest.raises(ackline.InvalidArgumentError, match="needs an outbox"):
        ackline.connect("memory://", inbox_retention=60)


def test_an_outbox_cannot_share_the_applications_connection(db):
    db.execute("CREATE TABLE orders (id)")
    db.execute("INSERT INTO orders VALUES (1)")
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.StaticPool)
    for outbox in (lambda: db, engine):
        with pytest.raises(ackline.InvalidArgumentError, match="would commit your transactions"):
            ackline.connect("memory://", outbox=outbox)
    assert db.in_transaction


def test_an_outbox_that_fails_to_open_leaves_no_thread(tmp_path):
    missing = partial(sqlite3.connect, tmp_path / "no folder" / "shop.db")
    for outbox in (missing, Own(partial(committing, missing))):
        with pytest.raises(ackline.UnavailableError, match="unable to open"):
            ackline.connect("memory://", outbox=outbox)
    until(lambda: not outbox_threads())


def test_an_error_that_means_nothing_to_ackline_is_the_drivers_own(app, db, opener):
    db.execute("BEGIN IMMEDIATE")
    with closing(opener(timeout=0)) as hasty, pytest.raises(sqlite3.OperationalError, match="lock"):
        app.publish("t", "a", tx=hasty)


@pytest.mark.parametrize("answer", [None, [[b"bytes"]], -1])
def test_an_adapter_that_answers_wrongly_is_told_so(app, answer):
    with pytest.raises(ackline.InvalidArgumentError, match="adapter must return"):
        app.publish("t", "a", tx=Own(lambda *_: answer))


async def test_a_blocking_client_refuses_what_it_would_have_to_await(app, tmp_path):
    async def run(*_):
        raise AssertionError("it must not run")

    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/shop.db")
    for tx in (Own(run), AsyncSession(engine)):
        with pytest.raises(ackline.InvalidArgumentError, match=r"ackline\.aio"):
            app.publish("t", "a", tx=tx)
    for outbox in (Own(run), run, engine):
        with pytest.raises(ackline.InvalidArgumentError, match=r"ackline\.aio"):
            ackline.connect("memory://", outbox=outbox)


async def test_code_that_cannot_await_publishes_with_the_blocking_client(app, tmp_path):
    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/shop.db")
    async with AsyncSession(engine) as session, session.begin():
        id = await session.run_sync(lambda inner: app.publish("t", "a", tx=inner))
    await engine.dispose()
    assert [message.id for message in app.lease_topic("t", "s", wait=DEADLINE)] == [id]


def test_a_scoped_session_stands_for_its_current_one(app, opener):
    engine = sqlalchemy.create_engine("sqlite://", creator=opener)
    session = scoped_session(sessionmaker(engine))
    for text, end in [("undone", session.rollback), ("kept", session.commit)]:
        app.publish("t", text, tx=session)
        end()
    engine.dispose()
    assert texts(app.lease_topic("t", "s", wait=DEADLINE)) == ["kept"]


async def test_an_asyncio_client_takes_a_blocking_driver_and_async_adapters(db, opener):
    async def run(sql, params, is_query):
        return await asyncio.to_thread(committing, opener, sql, params, is_query)

    for outbox in (opener, Own(run)):
        async with await ackline.aio.connect("memory://", outbox=outbox) as client:
            await client.subscribe("t", "s")
            with db:
                await client.publish("t", "blocking", tx=db)
            assert texts(await client.lease_topic("t", "s", wait=DEADLINE)) == ["blocking"]
            await client.publish("t", "own", tx=Own(run))
            assert texts(await client.lease_topic("t", "s", wait=DEADLINE)) == ["own"]
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_an_async_outbox_goes_on_in_the_next_event_loop(db, opener):
    async def run(sql, params, is_query):
        return committing(opener, sql, params, is_query)

    async def use(client):
        async with client:
            await client.subscribe("t", "s")
            with db:
                await client.publish("t", "a", tx=db)
            return texts(await client.lease_topic("t", "s", wait=DEADLINE))

    client = asyncio.run(ackline.aio.connect("memory://", outbox=Own(run)))
    assert asyncio.run(use(client)) == ["a"]


@pytest.mark.parametrize("module", [ackline, ackline.aio], ids=["blocking", "asyncio"])
async def test_a_stale_handler_is_no_failure_even_behind_another_error(module, opener, caplog):
    def ack_twice(message):
        return [message.ack(tx=Own(partial(committing, opener))) for _ in range(2)]

    def blocking(message):
        try:
            ack_twice(message)
        except ackline.StaleError as error:
            raise RuntimeError("the framework's own") from error

    async def awaiting(message):
        try:
            for ack in ack_twice(message):
                await ack
        except ackline.StaleError as error:
            raise RuntimeError("the framework's own") from error

    errors, handler = [], blocking if module is ackline else awaiting
    client = await done(module.connect("memory://", outbox=opener))
    await done(client.subscribe("t", "s"))
    await done(client.publish("t", "a"))
    options = {"exit_on_empty": True, "on_error": lambda *heard: errors.append(heard)}
    consumer = await done(client.consume("t", "s", handler, **options))
    assert await done(consumer.join(DEADLINE))
    await done(client.close())
    assert (consumer.stats().acked, consumer.stats().failed) == (1, 0)
    assert (errors, caplog.records) == ([], [])


def test_close_forwards_what_is_waiting(path, opener, db):
    with ackline.connect(path, outbox=opener) as client:
        client.subscribe("t", "s")
        with db:
            client.publish_batch("t", range(300), tx=db)
    with ackline.connect(path) as client:
        assert client.stats("t", "s").lag == 300
    with pytest.raises(ackline.ClosedError):
        client.publish("t", "a", tx=db)


def test_a_forgotten_client_is_collected_and_its_thread_ends(opener):
    forgotten = weakref.ref(ackline.connect("memory://", outbox=opener)._connection)
    until(lambda: gc.collect() >= 0 and forgotten() is None and not outbox_threads())


def test_an_open_outbox_does_not_keep_the_process_alive(run):
    program = """
        import sqlite3, ackline
        client = ackline.connect("memory://", outbox=lambda: sqlite3.connect("shop.db"))
        print(client.outbox_stats().depth)
    """
    assert run(program) == "0\n"


def test_a_forked_child_forwards_by_itself(run):
    program = """
        import os, sqlite3, ackline

        def database():
            return sqlite3.connect("shop.db", timeout=60)

        client = ackline.connect("queue.db", outbox=database)
        client.subscribe("t", "s")
        parent_is_gone, open_end = os.pipe()
        if os.fork():
            client.close()
            os._exit(0)
        os.close(open_end)
        os.read(parent_is_gone, 1)
        with database() as db:
            client.publish("t", "from the child", tx=db)
        print(client.lease_topic("t", "s", wait=60)[0].text())
        client.close()
    """
    assert run(program) == "from the child\n"


@on_postgres
def test_the_back_ends_own_database_needs_no_outbox(database):
    with ackline.connect(database.url) as client:
        client.subscribe("t", "s")
        with psycopg.connect(database.url) as connection:
            client.publish("t", "a", tx=connection)
        [message] = client.lease_topic("t", "s")
        with psycopg.connect(database.url) as connection:
            assert client.ack_message(message.receipt, tx=connection)
        assert client.stats("t", "s").lag == 0


@on_postgres
def test_the_outbox_replaces_a_broken_connection(database):
    with ackline.connect("memory://", outbox=database.connect) as client:
        client.subscribe("t", "s")
        assert True in database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        with psycopg.connect(database.url) as connection:
            client.publish("t", "a", tx=connection)
        assert texts(client.lease_topic("t", "s", wait=DEADLINE)) == ["a"]
