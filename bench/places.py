"""A fresh, empty place on one store for each measurement."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
import redis
from common import chunks

ROOT = Path(__file__).resolve().parent.parent
STORES = ("sqlite", "postgres", "redis")
SERVERS = ("postgres", "redis")
TITLES = {"sqlite": "SQLite", "postgres": "PostgreSQL", "redis": "Redis"}
# What each store's peers promise: synchronous=NORMAL, synchronous commits, the server's settings.
MATCHED_DURABILITY: dict[str, Any] = {
    "sqlite": "relaxed",
    "postgres": "strict",
    "redis": "standard",
}


@dataclass(frozen=True)
class Place:
    store: str
    name: str
    server: str

    @property
    def folder(self) -> Path:
        # Not the temporary folder, which is often in memory.
        return ROOT / "target/bench" / self.name

    @property
    def file(self) -> str:
        return str(self.folder / "queue.db")

    @property
    def url(self) -> str:
        if self.store == "sqlite":
            return self.file
        return f"{self.server}?{'schema' if self.store == 'postgres' else 'prefix'}={self.name}"

    def stored_bytes(self) -> int:
        if self.store == "sqlite":
            return sum(file.stat().st_size for file in self.folder.iterdir())
        if self.store == "redis":
            with redis.Redis.from_url(self.server) as server:
                return sum(server.memory_usage(key, samples=0) or 0 for key in self._keys(server))
        query = """SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
                   WHERE relnamespace = %s::regnamespace AND relkind = 'r'"""
        with psycopg.connect(self.server) as database:
            return int(database.execute(query, [self.name]).fetchall()[0][0])

    def destroy(self) -> None:
        shutil.rmtree(self.folder)
        if self.store == "redis":
            with redis.Redis.from_url(self.server) as server:
                for keys in chunks(self._keys(server), 1000):
                    server.delete(*keys)
        elif self.store == "postgres":
            with psycopg.connect(self.server) as database:
                database.execute(f"DROP SCHEMA IF EXISTS {self.name} CASCADE")

    def _keys(self, server: redis.Redis) -> list[bytes]:
        return list(server.scan_iter(f"*{self.name}*", count=1000))


def server_of(kind: str) -> str:
    urls = (ROOT / ".servers/urls").read_text().split()
    return next(url for url in urls if url.startswith(kind))


def fresh_name() -> str:
    return f"bench_{uuid.uuid4().hex[:12]}"


@contextmanager
def fresh_database() -> Iterator[str]:
    """For work that a schema cannot contain: a peer with a fixed one, or an old snapshot."""
    server, name = server_of("postgres"), fresh_name()
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def fresh_place(store: str, server: str = "") -> Iterator[Place]:
    if store in SERVERS:
        server = server or server_of(store)
    place = Place(store, fresh_name(), server)
    place.folder.mkdir(parents=True)
    try:
        yield place
    finally:
        place.destroy()
