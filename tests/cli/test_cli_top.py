import re
import signal
import sqlite3
from contextlib import closing

import pytest
from cli_support import HOSTILE, HOSTILE_ESCAPED, Terminal, eventually

ENTER, DOWN, ESCAPE = "\r", "\x1b[B", "\x1b"
LEAVE_SCREEN = b"\x1b[?1049l"

OVERVIEW = """\
TOPIC  SUBSCRIPTION STATUS       LAG   DEAD OLDEST   IN/S  OUT/S LAG TREND
orders audit        no worker      0      0      -      0      0 ▁▁▁▁▁▁▁▁▁▁
orders billing      paused         2      1    age      0      0 ██████████
"""
CHARTS = """\
┌ lag 2 ──────────────────┐┌ published/s 0 ─────────┐┌ settled/s 0 ────────────┐
│█████████████████████████││                        ││                         │
│█████████████████████████││                        ││                         │
│█████████████████████████││                        ││                         │
└ peak 2 ─────────────────┘└ peak 0 ────────────────┘└ peak 0 ─────────────────┘
q quit  enter unsettled messages  d dead letters  ↑↓ choose"""


@pytest.fixture
def stuck(bare):
    bare("subscribe orders billing")
    bare("publish orders", stdin=f"broken\n{HOSTILE}\nwaiting")
    bare("subscribe orders audit --start latest")
    fail = "-- sh -c", "echo card declined >&2; exit 1"
    bare(f"consume orders billing -n 1 --reject-on 1 {fail[0]}", fail[1])
    bare(f"consume orders billing -n 1 --backoff 1h --max-backoff 1h {fail[0]}", fail[1])
    bare("pause orders billing")
    return bare


def test_the_overview_is_drawn_whole(stuck):
    top = Terminal(stuck, "top --interval 100ms", columns=80, rows=16)
    top.see("billing")
    top.type(DOWN)
    top.see(CHARTS)
    screen = re.sub(r" +\d+[sm](\d+s)? ", "    age ", "\n".join(top.lines()))
    assert screen == OVERVIEW + "\n" * 7 + CHARTS


def test_a_subscription_opens_into_its_messages_and_dead_letters(stuck):
    top = Terminal(stuck, "top")
    top.see("billing")
    top.type(DOWN + ENTER)
    top.see(f"payload {HOSTILE_ESCAPED}")
    top.see("reason exit 1: card declined")
    top.type(DOWN)
    top.see("payload waiting")
    top.type("\t")
    top.see("payload broken")
    top.type(ESCAPE)
    top.see("audit")
    assert "\u202e" not in top.received.decode()


def test_rates_follow_publishes_and_acks(cli):
    top = Terminal(cli, "top --interval 100ms")
    top.see("no worker")
    cli("publish t", stdin="a\n" * 50)
    eventually(lambda: re.search(r"peak 50 .*peak [1-9].*peak 0 ", top.lines()[-2]))
    cli("consume t s --exit-on-empty")
    eventually(lambda: re.search(r"peak 50 .*peak [1-9].*peak [1-9]", top.lines()[-2]))


def test_a_worker_makes_it_caught_up_and_a_reminder_has_no_age(cli):
    top = Terminal(cli, "top --interval 100ms")
    top.see("no worker")
    cli.start("consume t s")
    top.see("caught up")
    cli("publish t --delay 7d", stdin="reminder")
    top.see("delayed")
    top.type(ENTER)
    top.see("delayed  oldest -  workers 1")
    assert top.screen.buffer[0][len("t / s  ")].fg == "00cd00"


def test_it_names_the_limit_that_holds_a_tenant_back(cli):
    cli("set-tenant t s", HOSTILE, "--pause")
    cli("publish t --priority 2 --tenant", HOSTILE, stdin="a")
    cli.start("consume t s")
    top = Terminal(cli, "top --interval 100ms")
    top.see("limited   tenant_paused (1)")
    top.type(ENTER)
    top.see(f"tenant {HOSTILE_ESCAPED}  priority 2")
    top.see("ready   0       tenant_paused")


def test_columns_come_and_go_with_the_size(stuck):
    stuck("subscribe a-very-long-name s")
    top = Terminal(stuck, "top --interval 1h", columns=40, rows=5)
    top.see("billing")
    assert top.lines()[0].split() == ["TOPIC", "SUBSCRIPTI", "STATUS", "LAG"]
    top.see("a-very-lo… s ")
    top.resize(1, 1)
    top.type(DOWN + ENTER + "\t" + "\x1b[D")
    top.resize(140, 40)
    top.see("LAG  READY LEASED  DELAY   DEAD OLDEST   IN/S  OUT/S WORKERS LAG TREND")


def test_an_outage_shows_over_the_last_figures_and_passes(stuck):
    top = Terminal(stuck, "top --interval 100ms --timeout 100ms")
    top.see("billing")
    with closing(sqlite3.connect(stuck.folder / "ackline.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        top.see("These figures are")
        top.see("billing")
    eventually(lambda: top.lines()[0].startswith("TOPIC"))


@pytest.mark.parametrize("how", ["q", "\x03", signal.SIGTERM])
def test_the_terminal_is_put_back(cli, how):
    top = Terminal(cli, "top")
    top.see("no worker")
    assert not top.has_its_modes_back()
    top.type(how) if isinstance(how, str) else top.process.send_signal(how)
    assert top.exit_code() == 0
    assert top.has_its_modes_back()
    assert LEAVE_SCREEN in top.received
    assert not top.screen.cursor.hidden


def test_it_needs_a_terminal(cli):
    assert "ackline stats" in cli("top", code=2).stderr
