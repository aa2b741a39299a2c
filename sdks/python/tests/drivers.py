"""Each driver behind one interface, so that a conformance test is written once.

The interface is async. A blocking driver never suspends, so it is run with no event loop.
"""

import inspect
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing

import asyncpg
import django.conf
import django.db
import django.db.transaction
import psycopg
import psycopg2
import psycopg2.extras
import psycopg_pool
import pymysql
import sqlalchemy
import sqlalchemy.ext.asyncio
import sqlalchemy.orm
from support import DEADLINE

pymysql.install_as_MySQLdb()
django.conf.settings.configure(LOGGING_CONFIG=None)
django.setup()


class Undo(Exception):
    """Rolls back the block that it leaves."""


async def done(result):
    return await result if inspect.isawaitable(result) else result


def without_a_loop(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("a blocking driver had to be awaited")


class Driver(AsyncExitStack):
    """Its rows are dicts wherever the driver offers that, as many applications ask."""

    kinds = ("postgres",)
    is_async = False

    def __init__(self, database):
        super().__init__()
        self.database = database

    async def enter(self, manager):
        if hasattr(manager, "__aenter__"):
            return await self.enter_async_context(manager)
        return self.enter_context(manager)

    async def outbox(self):
        return self.open

    async def connection(self, **options):
        connection = await done(self.open(**options))
        self.push_async_callback(lambda: done(connection.close()))
        return connection

    async def autocommitting(self):
        return await self.connection(autocommit=True)

    @asynccontextmanager
    async def transaction(self):
        connection = await done(self.open())
        try:
            yield connection
            await done(connection.commit())
        finally:
            await done(connection.rollback())
            await done(connection.close())

    @asynccontextmanager
    async def savepoint(self, tx):
        await self.execute(tx, "SAVEPOINT part")
        try:
            yield
        except Undo:
            await self.execute(tx, "ROLLBACK TO SAVEPOINT part")
            raise

    async def execute(self, tx, sql):
        cursor = tx.cursor()
        await done(cursor.execute(sql))
        await done(cursor.close())


class Sqlite3(Driver):
    kinds = ("sqlite",)

    def open(self, autocommit=False):
        level = None if autocommit else "DEFERRED"
        connection = sqlite3.connect(self.database.url, timeout=DEADLINE, isolation_level=level)
        connection.row_factory, connection.text_factory = sqlite3.Row, bytes
        return connection


class PyMysql(Driver):
    kinds = ("mysql",)

    def open(self, **options):
        rows = pymysql.cursors.DictCursor
        return pymysql.connect(**self.database.login, cursorclass=rows, **options)


class Psycopg2(Driver):
    def open(self, autocommit=False):
        rows = psycopg2.extras.RealDictCursor
        connection = psycopg2.connect(self.database.url, cursor_factory=rows)
        connection.autocommit = autocommit
        return connection


class Psycopg(Driver):
    def open(self, **options):
        kind = psycopg.AsyncConnection if self.is_async else psycopg.Connection
        return kind.connect(self.database.url, row_factory=psycopg.rows.dict_row, **options)


class AsyncPsycopg(Psycopg):
    is_async = True


class PsycopgPool(Psycopg):
    """Its connections are in autocommit outside a transaction's block."""

    async def outbox(self):
        kind = psycopg_pool.AsyncConnectionPool if self.is_async else psycopg_pool.ConnectionPool
        return await self.enter(kind(self.database.url, min_size=1, open=False))

    @asynccontextmanager
    async def transaction(self):
        async with Psycopg(self.database) as block:
            block.is_async = self.is_async
            connection = await block.autocommitting()
            await block.enter(connection.transaction())
            yield connection


class AsyncPsycopgPool(PsycopgPool):
    is_async = True


class Asyncpg(Driver):
    is_async = True

    def open(self, **_):
        return asyncpg.connect(self.database.url)

    @asynccontextmanager
    async def transaction(self):
        async with (connection := await self.connection()).transaction():
            yield connection

    def savepoint(self, tx):
        return tx.transaction()

    async def execute(self, tx, sql):
        await tx.execute(sql)


class AsyncpgPool(Asyncpg):
    pool = None

    async def outbox(self):
        if self.pool is None:
            self.pool = await self.enter(asyncpg.create_pool(self.database.url, min_size=1))
        return self.pool

    @asynccontextmanager
    async def transaction(self):
        async with (await self.outbox()).acquire() as connection, connection.transaction():
            yield connection


class SqlAlchemySession(Driver):
    kinds = ("sqlite", "postgres", "mysql")
    postgres = "psycopg2"

    def __init__(self, database):
        super().__init__(database)
        if database.kind == "sqlite":
            url = f"sqlite{'+aiosqlite' * self.is_async}:///{database.url}?timeout={DEADLINE}"
        else:
            scheme = "mysql+pymysql" if database.kind == "mysql" else f"postgresql+{self.postgres}"
            url = f"{scheme}:{database.url.partition(':')[2]}"
        create = sqlalchemy.ext.asyncio.create_async_engine
        self.engine = create(url) if self.is_async else sqlalchemy.create_engine(url)
        self.push_async_callback(lambda: done(self.engine.dispose()))

    async def outbox(self):
        return self.engine

    def unit_of_work(self, engine):
        if self.is_async:
            return sqlalchemy.ext.asyncio.async_sessionmaker(engine).begin()
        return sqlalchemy.orm.sessionmaker(engine).begin()

    async def autocommitting(self):
        engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        return await self.enter(self.unit_of_work(engine))

    @asynccontextmanager
    async def transaction(self):
        async with Driver(self.database) as block:
            yield await block.enter(self.unit_of_work(self.engine))

    @asynccontextmanager
    async def savepoint(self, tx):
        async with Driver(self.database) as block:
            yield await block.enter(tx.begin_nested())

    async def execute(self, tx, sql):
        await done(tx.execute(sqlalchemy.text(sql)))


class SqlAlchemyConnection(SqlAlchemySession):
    postgres = "psycopg"

    def unit_of_work(self, engine):
        return engine.begin()


class AsyncSqlAlchemySession(SqlAlchemySession):
    kinds, postgres, is_async = ("sqlite", "postgres"), "asyncpg", True


class AsyncSqlAlchemyConnection(SqlAlchemyConnection):
    kinds, is_async = ("sqlite", "postgres"), True


class DjangoAlias(Driver):
    kinds = ("sqlite", "postgres", "mysql")

    def __init__(self, database):
        super().__init__(database)
        if database.kind == "sqlite":
            settings = {"NAME": database.url, "OPTIONS": {"timeout": DEADLINE}}
        else:
            settings = {name.upper(): value for name, value in database.login.items()}
            settings["NAME"] = settings.pop("DATABASE")
        engine = {"sqlite": "sqlite3", "postgres": "postgresql"}.get(database.kind, "mysql")
        settings["ENGINE"] = f"django.db.backends.{engine}"
        self.alias = settings["NAME"]
        configured = django.db.connections.configure_settings({"default": settings})
        django.db.connections.settings[self.alias] = configured["default"]
        self.callback(django.db.connections.close_all)

    async def outbox(self):
        return self.alias

    async def autocommitting(self):
        return self.alias

    @asynccontextmanager
    async def transaction(self):
        with closing(django.db.connections[self.alias]), django.db.transaction.atomic(self.alias):
            yield await self.autocommitting()

    @asynccontextmanager
    async def savepoint(self, tx):
        with django.db.transaction.atomic(self.alias):
            yield

    async def execute(self, tx, sql):
        await super().execute(django.db.connections[self.alias], sql)


class DjangoConnection(DjangoAlias):
    kinds = ("sqlite",)

    async def autocommitting(self):
        """As `django.db.connection` is."""
        return django.utils.connection.ConnectionProxy(django.db.connections, self.alias)


DRIVERS = [
    *(Sqlite3, PyMysql, Psycopg2, Psycopg, AsyncPsycopg, PsycopgPool, AsyncPsycopgPool),
    *(Asyncpg, AsyncpgPool, SqlAlchemySession, SqlAlchemyConnection),
    *(AsyncSqlAlchemySession, AsyncSqlAlchemyConnection, DjangoAlias, DjangoConnection),
]
