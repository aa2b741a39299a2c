"""An application's own database, and the drivers with which Node and Java reach it."""

import fcntl
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import psycopg
import pymysql

from . import back_ends
from .crew import JAR

JAVA_SDK, NODE_SDK = JAR.parents[1], JAR.parents[2] / "node"
JAVA_DRIVERS, NODE_DRIVERS = JAR.parent / "chaos-drivers", NODE_SDK / "test/drivers"


def install_drivers():
    """They are the ones that each SDK's own tests use."""
    JAVA_DRIVERS.mkdir(exist_ok=True)
    with (JAVA_DRIVERS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "--silent", "-C", NODE_SDK, "drivers"], check=True)
        copied, pom = JAVA_DRIVERS / "copied-for", (JAVA_SDK / "pom.xml").read_text()
        if not copied.exists() or copied.read_text() != pom:
            maven = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies"]
            maven += ["-DincludeArtifactIds=postgresql,sqlite-jdbc,mariadb-java-client"]
            maven += ["-Dmdep.stripVersion", f"-DoutputDirectory={JAVA_DRIVERS}"]
            subprocess.run([*maven, "-DoverWriteReleases"], cwd=JAVA_SDK, check=True)
            copied.write_text(pom)


class Database:
    def __init__(self, url):
        self.url, self.parts = url, urlsplit(url)

    @property
    def jdbc_url(self):
        parts = self.parts
        if not parts.scheme:
            return f"jdbc:sqlite:{self.url}?busy_timeout=30000"
        driver = {"postgres": "postgresql", "mysql": "mariadb"}[parts.scheme]
        login = f"user={parts.username}&password={parts.password or ''}"
        return f"jdbc:{driver}://{parts.hostname}:{parts.port}{parts.path}?{login}"

    def open(self):
        parts = self.parts
        if parts.scheme == "postgres":
            return psycopg.connect(self.url, autocommit=True)
        if parts.scheme == "mysql":
            place = {"host": parts.hostname, "port": parts.port, "database": parts.path[1:]}
            return pymysql.connect(**place, user=parts.username, autocommit=True)
        return sqlite3.connect(self.url, timeout=60, isolation_level=None)

    def column(self, sql):
        """Runs a statement, and gives the first value of each row."""
        with closing(self.open()) as db:
            cursor = db.cursor()
            cursor.execute(sql)
            return [row[0] for row in cursor.fetchall()] if cursor.description else []


@contextmanager
def running(name, folder):
    folder.mkdir()
    with back_ends.running(name, 0, folder) as place:
        database = Database(place.url)
        if name == "sqlite":
            database.column("PRAGMA journal_mode = WAL")
        yield database
