"""Empty databases for an application, and a look into them from outside it."""

import os
import sqlite3
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import psycopg
import pymysql
from support import DEADLINE, ROOT, server_urls


def servers():
    found = {"sqlite": ""}
    found.update(("postgres", url) for url in server_urls() if url.startswith("postgres"))
    if "ACKLINE_TEST_URLS" not in os.environ:
        found["mysql"] = (ROOT / ".servers/mysql-url").read_text().strip()
    return found


@dataclass(frozen=True)
class Database:
    kind: str
    url: str

    @property
    def login(self):
        url = urlsplit(self.url)
        place = {"host": url.hostname, "port": url.port, "database": url.path[1:]}
        return {**place, "user": url.username, "password": url.password or ""}

    def connect(self):
        if self.kind == "sqlite":
            return sqlite3.connect(self.url, timeout=DEADLINE, isolation_level=None)
        if self.kind == "mysql":
            return pymysql.connect(**self.login, autocommit=True)
        return psycopg.connect(self.url, autocommit=True)

    def execute(self, sql):
        """Commits it, and returns the first column."""
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            return [row[0] for row in cursor.fetchall()] if cursor.description else []


@contextmanager
def empty_database(kind, folder):
    name = f"py_{uuid.uuid4().hex}"
    if kind == "sqlite":
        yield Database(kind, str(folder / f"{name}.db"))
        return
    server = Database(kind, servers()[kind])
    server.execute(f"CREATE DATABASE {name}")
    yield Database(kind, urlsplit(server.url)._replace(path=f"/{name}").geturl())
    server.execute(f"DROP DATABASE {name}{' WITH (FORCE)' * (kind == 'postgres')}")
