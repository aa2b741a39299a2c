import shutil
import sqlite3
from contextlib import closing

import pytest
from cli_support import ROOT

FORMAT_1 = ROOT / "core/tests/formats/fixtures/1/sqlite.sqlite3"
UP_TO_DATE = {"format": 2, "created": False, "migrated_from": None}


@pytest.fixture
def old(bare):
    """On a file that format 1 wrote."""
    shutil.copyfile(FORMAT_1, bare.folder / "ackline.db")
    return bare


def test_migrate_creates_a_missing_store(bare):
    assert bare("migrate").stdout == b"Created the store, in format 2.\n"
    assert bare.json("topics") == []
    assert bare("migrate").stdout == b"The store is up to date.\n"
    assert bare.json("migrate --url other.db") == [UP_TO_DATE | {"created": True}]


def test_migrate_upgrades_format_1_and_keeps_its_messages(old):
    assert old("migrate").stdout == b"Upgraded the store from format 1 to format 2.\n"
    assert old.json("migrate") == [UP_TO_DATE]
    assert old.stats("plain paused")["ready"] == 134


def test_any_other_command_upgrades_too(old):
    old("topics")
    assert old.json("migrate") == [UP_TO_DATE]


def test_of_several_at_once_one_upgrades(old):
    processes = [old.start("migrate --json") for _ in range(4)]
    printed = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    assert sum(b'"migrated_from":1' in line for line in printed) == 1


def test_migrate_leaves_a_newer_format_alone(cli):
    file = cli.folder / "ackline.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 3")
    before = file.read_bytes()
    assert "upgrade Ackline" in cli.error("migrate", code=9)["error"]
    assert file.read_bytes() == before


def test_sql_is_printed_without_a_connection_or_a_file(bare):
    store = bare("migrate --sql --url postgres://app@127.0.0.1:1/shop?schema=queue").stdout
    assert b'CREATE SCHEMA IF NOT EXISTS "queue";' in store
    assert b"ENGINE = InnoDB" in bare("migrate --sql --outbox mysql").stdout
    assert b"AS IDENTITY" in bare("migrate --sql --outbox postgres").stdout
    [printed] = bare.json("migrate --sql --outbox sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(printed["sql"] * 2)
        assert database.execute("SELECT version FROM ackline_format").fetchall() == [(1,)]
    assert "only a PostgreSQL back end" in bare.error("migrate --sql", code=6)["error"]
    bare("migrate --outbox sqlite", code=2)
    assert list(bare.folder.iterdir()) == []


def test_rows_of_format_1_can_be_copied(old):
    old("copy --to new.db")
    for command in ["topics", "peek plain paused -n 1000"]:
        assert old.json(f"{command} --url new.db") == old.json(command)
