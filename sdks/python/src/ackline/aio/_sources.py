"""The kinds of `outbox` that have to be awaited."""

from __future__ import annotations

from typing import Any

from ackline import _sources as blocking
from ackline._drivers import Asyncpg, AsyncPsycopg, SqlAlchemy, is_adapter, names
from ackline._errors import InvalidArgumentError


class Engine(blocking.Engine):
    async def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        async with self._engine.begin() as connection:
            return await connection.run_sync(lambda it: SqlAlchemy(it).run(sql, params, is_query))


class PsycopgPool(blocking.PsycopgPool):
    async def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        async with self._pool.connection() as connection:
            return await AsyncPsycopg(connection).run(sql, params, is_query)


class Opener(blocking.Opener):
    async def run(self, sql: str, params: list[str], is_query: bool) -> Any:
        self._kept = self._kept or self._driver(await self._function())
        answer = await self._kept.run(sql, params, is_query)
        await self._kept.commit()
        return answer


async def async_source(outbox: Any) -> blocking.Source:
    """For what `blocking_source` has left."""
    kinds = names(outbox)
    if "sqlalchemy.AsyncEngine" in kinds:
        return Engine(outbox)
    if "psycopg_pool.AsyncConnectionPool" in kinds:
        return PsycopgPool(outbox)
    if "asyncpg.Pool" in kinds:
        # It has a connection's calls, and borrows one for each.
        return blocking.Custom(Asyncpg(outbox))
    if is_adapter(outbox):
        return blocking.Custom(outbox)
    with blocking.reaching_the_database():
        first, second = await outbox(), await outbox()
        sample = blocking.sample_of(first, second)
        if not sample.is_async:
            message = "the outbox's function returns a blocking connection, so it must not be async"
            raise InvalidArgumentError(message)
        await first.close()
        await second.close()
    return Opener(outbox, sample)
