"""The adapters for connections of the drivers that Ackline knows.

A driver is recognised by the names of its classes, so none is imported.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping
from contextlib import closing
from typing import Any, TypeGuard

from ackline._errors import InvalidArgumentError
from ackline.adapters import Adapter, Answer, Dialect, Placeholders

_DIALECTS: dict[str, Dialect] = {
    "postgresql": "postgres",
    "sqlite": "sqlite",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_LIBPQ_IDLE = 0
_MYSQL_IN_TRANSACTION = 1


@functools.lru_cache(maxsize=128)
def _names(kind: type) -> tuple[str, ...]:
    return tuple(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def names(value: object) -> tuple[str, ...]:
    """Its class and then its bases, each with its package alone, as in `sqlalchemy.Session`."""
    kind: type = type(value)
    return _names(kind)


def is_adapter(value: object) -> TypeGuard[Adapter]:
    return all(hasattr(value, name) for name in ("run", "placeholders", "dialect"))


def dialect_named(name: str) -> Dialect:
    if name not in _DIALECTS:
        message = f"the database must be PostgreSQL, SQLite, MySQL or MariaDB, not {name}"
        raise InvalidArgumentError(message)
    return _DIALECTS[name]


def django_connections(alias: str) -> Any:
    connections = getattr(sys.modules.get("django.db"), "connections", ())
    # The text is not shown, as it may be a URL with a password.
    if alias not in connections:
        raise InvalidArgumentError(
            "text as tx or outbox must be an alias in Django's DATABASES, and this is none; "
            "in place of a URL, pass a function that opens a connection"
        )
    return connections


class Driver:
    """A connection as PEP 249 describes it."""

    dialect: Dialect = "postgres"
    placeholders: Placeholders = "%s"
    is_async = False

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def is_autocommit(self) -> bool:
        """Whether a statement would commit by itself."""
        raise NotImplementedError

    def cursor(self) -> Any:
        return self.connection.cursor()

    def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        with closing(self.cursor()) as cursor:
            cursor.execute(sql, params)
            return _answer(cursor.fetchall() if is_query else cursor.rowcount)

    def commit(self) -> Any:
        """Only for a connection of the outbox's."""
        return self.connection.commit()


def _answer(result: Any) -> Answer:
    if isinstance(result, int):
        # Drivers count -1 for a statement such as CREATE TABLE.
        return max(result, 0)
    # The application may have asked for rows as dicts, or for text as bytes.
    rows = (row.values() if isinstance(row, Mapping) else row for row in result)
    return [[text.decode() if isinstance(text, bytes) else text for text in row] for row in rows]


class Sqlite(Driver):
    dialect = "sqlite"
    placeholders = "?"

    def is_autocommit(self) -> bool:
        # From Python 3.12, `autocommit` overrides `isolation_level` unless it is -1.
        is_legacy = getattr(self.connection, "autocommit", -1) == -1
        will_begin = is_legacy and self.connection.isolation_level is not None
        return not (will_begin or self.connection.in_transaction)

    def cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor


class Psycopg2(Driver):
    def is_autocommit(self) -> bool:
        is_idle = self.connection.info.transaction_status == _LIBPQ_IDLE
        return bool(is_idle and self.connection.autocommit)


class Psycopg(Psycopg2):
    def cursor(self) -> Any:
        return self.connection.cursor(row_factory=sys.modules["psycopg.rows"].tuple_row)


class AsyncPsycopg(Psycopg):
    is_async = True

    async def run(self, sql: str, params: list[str], is_query: bool) -> Answer:
        async with self.cursor() as cursor:
            await cursor.execute(sql, params)
            return _answer(await cursor.fetchall() if is_query else cursor.rowcount)


class Asyncpg(Driver):
    placeholders = "$1"
    is_async = True

    def is_autocommit(self) -> bool:
        return not self.connection.is_in_transaction()

    async def run(self, sql: str, params: list[str], is_query: bool) -> Answer:
        if is_query:
            return _answer(await self.connection.fetch(sql, *params))
        last_word = (await self.connection.execute(sql, *params)).rpartition(" ")[2]
        return int(last_word) if last_word.isdigit() else 0

    async def commit(self) -> None:
        """Each statement has committed by itself."""


class PyMysql(Driver):
    dialect = "mysql"

    def is_autocommit(self) -> bool:
        is_open = self.connection.server_status & _MYSQL_IN_TRANSACTION
        return self.connection.get_autocommit() and not is_open


class Django(Driver):
    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self.dialect = dialect_named(connection.vendor)

    def is_autocommit(self) -> bool:
        return bool(self.connection.get_autocommit())


class SqlAlchemy(Driver):
    placeholders = ":p1"

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self.dialect = dialect_named(connection.dialect.name)

    def is_autocommit(self) -> bool:
        # SQLAlchemy has a transaction of its own even where the driver beneath it has none.
        pooled = self.connection.connection
        if self.dialect == "sqlite":
            return Sqlite(pooled.driver_connection).is_autocommit()
        beneath = pooled.dbapi_connection
        if hasattr(beneath, "get_autocommit"):
            return bool(beneath.get_autocommit())
        return getattr(beneath, "autocommit", None) is True

    def run(self, sql: str, params: list[str], is_query: bool) -> Answer:
        named = {f"p{number}": value for number, value in enumerate(params, 1)}
        result = self.connection.execute(sys.modules["sqlalchemy"].text(sql), named)
        return _answer(result.all() if is_query else result.rowcount)


_DRIVERS: dict[str, type[Driver]] = {
    "sqlite3.Connection": Sqlite,
    "psycopg.Connection": Psycopg,
    "psycopg.AsyncConnection": AsyncPsycopg,
    "psycopg2.connection": Psycopg2,
    "asyncpg.Connection": Asyncpg,
    "asyncpg.PoolConnectionProxy": Asyncpg,
    "pymysql.Connection": PyMysql,
    "django.BaseDatabaseWrapper": Django,
    "django.ConnectionProxy": Django,
    "sqlalchemy.Connection": SqlAlchemy,
}


def driver_for(connection: object) -> Driver | None:
    for name in names(connection):
        if name in _DRIVERS:
            return _DRIVERS[name](connection)
    return None
