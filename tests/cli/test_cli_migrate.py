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
