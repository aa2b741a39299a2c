"""A store that the release wrote in format 1, and its migration while clients are killed."""

import itertools
import json
import os
import random
import select
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack
from functools import partial

import ackline

from .crew import WORKERS, common_settings
from .faults import now
from .promises import NACK_DELAY_MS

OPENERS = 4
# The name of the release's history. Workers are numbered from 1.
FORMER = "0-python"
# The kills come within this time of the start, which grows until a migration fits into it.
FIRST_HORIZON, GROWTH, LAST_HORIZON = 0.002, 1.4, 600


class Migration:
    def __init__(self, back_end, promises, seed, folder, record):
        self.back_end, self.promises, self.seed = back_end, promises, seed
        self.folder, self.record = folder, record
        self.history, self.legacy = folder / f"{FORMER}.history", folder / "legacy.json"

    def start(self, program, *arguments, environment=None, **options):
        with (self.folder / f"{program}.log").open("a") as log:
            command = [sys.executable, WORKERS / f"{program}.py", *map(str, arguments)]
            return subprocess.Popen(command, env=environment, stderr=log, **options)

    def write_format_1(self, release, backlog):
        self.history.write_text(f"worker python strict {NACK_DELAY_MS}\n")
        settings = {"URL": self.back_end.url, "HISTORY": self.history, "NUMBER": 0}
        settings |= {"SEED": self.seed, "DURABILITY": "strict"}
        environment = os.environ | common_settings(settings) | {"PYTHONPATH": str(release)}
        streams = [f"{it.topic},{it.subscription},{it.order}" for it in self.promises.streams]
        process = self.start("former", backlog, self.legacy, *streams, environment=environment)
        if status := process.wait():
            raise RuntimeError(f"the release's writer ended with status {status}")

    def open_under_kills(self):
        chance = random.Random(f"{self.seed} migration")
        for turn in itertools.count():
            horizon = FIRST_HORIZON * GROWTH**turn
            if horizon > LAST_HORIZON:
                raise TimeoutError("no client finished opening the store")
            moments = sorted(chance.uniform(0, horizon) for _ in range(OPENERS))
            if self.race(moments, crashes=self.back_end.server and chance.random() < 0.2):
                return

    def race(self, moments, crashes):
        """Clients open the store at once, and each is killed at its moment. Did any get through?"""
        places = [f"{it.topic},{it.subscription}" for it in self.promises.streams]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        is_open = False
        with ExitStack() as cleanup:
            openers = []
            for _ in moments:
                opener = self.start("opener", self.back_end.url, *places, **pipes)
                openers.append(cleanup.enter_context(opener))
                cleanup.callback(opener.kill)
            for opener in openers:
                opener.stdout.readline()
            for opener in openers:
                opener.stdin.write(b"go\n")
            began, start = time.monotonic(), now()
            for opener, moment in zip(openers, moments, strict=True):
                select.select([opener.stdout], [], [], max(began + moment - time.monotonic(), 0))
                opener.kill()
                has_opened = opener.stdout.read() == b"open\n"
                if opener.wait() > 0:
                    raise RuntimeError("a client could not open the store; see opener.log")
                self.record("fault", "kill-opener", start, now(), int(not has_opened))
                is_open |= has_opened
        if crashes:
            # The server may still be running the statements of the dead clients.
            self.back_end.server.kill()
            self.back_end.server.start()
            self.record("fault", "crash", start, now(), 1)
        return is_open

    def take_over(self, client):
        """Goes on with the release's history: settles its receipts, and repeats its publishes."""
        legacy = json.loads(self.legacy.read_text())
        calls = itertools.count(legacy["next_call"])
        nack = partial(client.nack_messages, delay=NACK_DELAY_MS / 1000)
        with self.history.open("a") as history:
            for lease, receipts in legacy["leases"]:
                for first, verb, settle in ((0, "ack", client.ack_messages), (1, "nack", nack)):
                    call, names = next(calls), list(receipts)[first::2]
                    print("settle", call, now(), lease, verb, *names, file=history)
                    if not all(settle([receipts[name] for name in names])):
                        raise RuntimeError(f"a receipt of the release's lease {lease} was refused")
                    print("done", call, now(), "1" * len(names), file=history)
            for call, topic, first, count in legacy["publishes"]:
                names = range(first, first + count)
                items = [ackline.Outgoing(b"%012d" % name, dedup_id=str(name)) for name in names]
                ids = client.publish_batch(topic, items)
                print("ids", call, zlib.crc32("".join(ids).encode()), file=history)
