import signal
import sqlite3
import time
import uuid
from contextlib import closing, suppress

import pytest
from cli_support import Terminal, eventually, server_url

SUMMARY = {"topics": 1, "subscriptions": 1, "messages": 2, "dedup_ids_left_behind": 0}


def test_copy_refuses_what_it_cannot_do(cli):
    cli("publish t", stdin="a\nb")
    assert "the source itself" in cli.error("copy --to ./ackline.db", code=2)["error"]
    cli("copy --to memory://", code=2)
    cli("copy --url mistyped.db --to new.db", code=3)
    assert not (cli.folder / "new.db").exists()
    assert cli.json("copy --to new.db") == [SUMMARY]
    cli("copy --to new.db", code=2)


def test_a_killed_copy_is_unusable_until_it_is_run_again(cli):
    cli("publish t", stdin=("x" * 50_000 + "\n") * 2000)
    cli("migrate --url new.db")
    terminal = Terminal(cli, "copy --to new.db")
    with closing(sqlite3.connect(cli.folder / "new.db", timeout=0)) as target:

        def hold():
            """SQLite's lock is not fair, so the copy runs only between tries for it."""
            terminal.process.send_signal(signal.SIGCONT)
            time.sleep(0.002)
            terminal.process.send_signal(signal.SIGSTOP)
            with suppress(sqlite3.OperationalError):
                has_begun = target.execute("SELECT count(*) FROM chunk").fetchone()[0]
                return has_begun and target.execute("BEGIN IMMEDIATE")

        try:
            eventually(hold)
        finally:
            terminal.process.send_signal(signal.SIGCONT)
        terminal.see('Copying topic "t": ')
        terminal.process.kill()
        terminal.process.wait()
    assert "unfinished copy" in cli.error("stats t s --url new.db", code=4)["error"]
    listed = cli("--json topics --url new.db")
    assert not listed.stdout and "unfinished copy" in listed.stderr
    assert cli.json("copy --to new.db") == [SUMMARY | {"messages": 2000}]
    assert cli.stats("t s --url new.db")["ready"] == 2000


@pytest.mark.needs_server
def test_dedup_ids_that_stay_behind_are_reported(bare):
    bare.environment["ACKLINE_URL"] = f"{server_url('redis')}?prefix=cli_{uuid.uuid4().hex}"
    bare("publish t --dedup-field id", stdin='{"id": 1}\n{"id": 2}')
    result = bare("--json copy --to new.db")
    assert b'"dedup_ids_left_behind":2' in result.stdout
    assert "2 dedup ids in topic" in result.stderr


@pytest.mark.needs_server
@pytest.mark.parametrize("scheme", ["kafka", "sqs"])
def test_brokers_are_unsupported(cli, scheme):
    cli("copy --to", server_url(scheme), code=6)
    cli("copy --to new.db --url", server_url(scheme), code=6)
