"""What can be an `outbox`, as adapters that commit each statement on a connection of their own."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from ackline._drivers import (
    Driver,
    Psycopg,
    SqlAlchemy,
    dialect_named,
    django_connections,
    driver_for,
    is_adapter,
    names,
)
from ackline._errors import AcklineError, InvalidArgumentError, UnavailableError
from ackline._statements import error_text
from ackline.adapters import Adapter, Dialect, Placeholders

_ACCEPTED = (
    "a function that opens a connection, a SQLAlchemy engine, a Django alias, a pool of psycopg or "
    "asyncpg, or an ackline.adapters.Adapter"
)
_ASYNC_POOLS = {"sqlalchemy.AsyncEngine", "psycopg_pool.AsyncConnectionPool", "asyncpg.Pool"}


class Source:
    dialect: Dialect = "postgres"
    placeholders: Placeholders = "%s"
    # Whether a fork can wait for a statement, which it cannot for one on its own event loop.
    delays_forks = True

    def for_child(self) -> Source:
        """The same after a fork, without any connection that the parent has kept."""
        return self

    def note_use(self) -> None:
        """Called by the application's thread, at each call that needs the outbox."""

    def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        raise NotImplementedError

    def close(self) -> Any:
        """Closes any connection that it has kept. It may be used again."""


class Custom(Source):
    def __init__(self, adapter: Adapter) -> None:
        self.dialect, self.placeholders = adapter.dialect, adapter.placeholders
        self._adapter = adapter

    def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        return self._adapter.run(sql, params, is_query)


class Engine(Source):
    placeholders = SqlAlchemy.placeholders

    def __init__(self, engine: Any) -> None:
        if "sqlalchemy.StaticPool" in names(engine.pool):
            message = "the outbox's engine has a StaticPool, so it would commit your transactions"
            raise InvalidArgumentError(message)
        self.dialect, self._engine = dialect_named(engine.dialect.name), engine

    def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        with self._engine.begin() as connection:
            return SqlAlchemy(connection).run(sql, params, is_query)


class PsycopgPool(Source):
    def __init__(self, pool: Any) -> None:
        self._pool = pool

    def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        # Leaving the block commits.
        with self._pool.connection() as connection:
            return Psycopg(connection).run(sql, params, is_query)


class Opener(Source):
    """Keeps one of a function's connections."""

    def __init__(self, function: Callable[[], Any], sample: Driver) -> None:
        self.dialect, self.placeholders = sample.dialect, sample.placeholders
        self._function, self._driver = function, type(sample)
        self._kept: Driver | None = None

    def for_child(self) -> Source:
        child = copy.copy(self)
        child._kept = None
        return child

    def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        self._kept = self._kept or self._driver(self._function())
        answer = self._kept.run(sql, params, is_query)
        self._kept.commit()
        # A child that inherits an open SQLite connection believes that it has the parent's locks.
        if self.dialect == "sqlite":
            self.close()
        return answer

    def close(self) -> Any:
        kept, self._kept = self._kept, None
        return kept and kept.connection.close()


@contextlib.contextmanager
def reaching_the_database() -> Iterator[None]:
    try:
        yield
    except AcklineError:
        raise
    except Exception as error:
        raise UnavailableError(f"the outbox's database failed: {error_text(error)}") from error


def sample_of(first: object, second: object) -> Driver:
    """Judges two results of an outbox's function."""
    if (driver := driver_for(first)) is None:
        raise InvalidArgumentError(
            "the outbox's function must return a connection of sqlite3, psycopg, psycopg2, asyncpg "
            f"or PyMySQL, not {names(first)[0]}"
        )
    if first is second:
        raise InvalidArgumentError(
            "the outbox's function must open a new connection each time, or Ackline would commit "
            "your transactions"
        )
    return driver


def blocking_source(outbox: Any) -> Source | None:
    """`None` if it is one that has to be awaited."""
    kinds = names(outbox)
    if isinstance(outbox, str):
        return _opener(partial(django_connections(outbox).create_connection, outbox))
    if not _ASYNC_POOLS.isdisjoint(kinds):
        return None
    if "sqlalchemy.Engine" in kinds:
        return Engine(outbox)
    if "psycopg_pool.ConnectionPool" in kinds:
        return PsycopgPool(outbox)
    if is_adapter(outbox):
        # Imported here because it would slow `import ackline`.
        from inspect import iscoroutinefunction

        return None if iscoroutinefunction(outbox.run) else Custom(outbox)
    # A connection of sqlite3 can be called too.
    if callable(outbox) and driver_for(outbox) is None:
        return _opener(outbox)
    kind = kinds[0].removeprefix("builtins.")
    raise InvalidArgumentError(f"outbox must be {_ACCEPTED}, not {kind}")


def _opener(function: Callable[[], Any]) -> Source | None:
    with reaching_the_database():
        first = function()
        if isinstance(first, Awaitable):
            if isinstance(first, Coroutine):
                first.close()
            return None
        sample = sample_of(first, second := function())
        if sample.is_async:
            message = "the outbox's function returns an async connection, so it must be async too"
            raise InvalidArgumentError(message)
        first.close()
        second.close()
    return Opener(function, sample)
