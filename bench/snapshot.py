"""PostgreSQL while an old snapshot keeps vacuum from removing dead rows."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from statistics import median

import psycopg
from common import NotOnceError, Settings
from loads import PAYLOAD
from places import MATCHED_DURABILITY, fresh_database, fresh_place
from queues import GROUP, TOPIC
from tables import Job, verdict
from workloads import children

import ackline

# Small, because dead rows gather by the call and not by the message.
CYCLE = 10
KEYS = 1000
GOAL = 0.9

# For each kind, each round's rate under the snapshot and without it.
Rates = dict[str, list[tuple[float, float]]]


def jobs(settings: Settings) -> Iterator[Job]:
    seconds = settings.seconds(settings.snapshot_seconds)
    title = "PostgreSQL under an old snapshot (messages a second)"
    header = ["Publish, lease and ack 10", "Its age", "Under it", "Without", "Share", "Goal"]
    kinds = [kind for kind in ("plain", "ordered") if settings.wants("snapshot", "postgres", kind)]
    # Both kinds age under one snapshot, which halves the wait.
    rates = cache(partial(measure, kinds, seconds, settings))
    for kind in kinds:
        yield Job(title, header, kind, partial(table_row, rates, kind, seconds), seconds + 240)


def table_row(rates: Callable[[], Rates], kind: str, seconds: float) -> list[str]:
    rounds = rates()[kind]
    share = median(held / free for held, free in rounds)
    sides = [f"{median(side):,.0f}" for side in zip(*rounds, strict=True)]
    return [f"{seconds:.0f} s", *sides, f"{share:.2f}", verdict(str(GOAL), share >= GOAL)]


def measure(kinds: list[str], seconds: float, settings: Settings) -> Rates:
    with ExitStack() as stack:
        # A snapshot holds up vacuum only in its own database.
        databases = [stack.enter_context(fresh_database()) for _ in range(2)]
        held, free = (
            {kind: stack.enter_context(fresh_place("postgres", database)).url for kind in kinds}
            for database in databases
        )
        holder = stack.enter_context(psycopg.connect(databases[0]))
        holder.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        holder.execute("SELECT count(*) FROM pg_class")
        with children(len(kinds)) as (pool, _):
            for load in [pool.submit(cycle_rate, held[kind], kind, seconds) for kind in kinds]:
                load.result()
        run = settings.seconds(1)
        rates = {
            kind: [
                (cycle_rate(held[kind], kind, run), cycle_rate(free[kind], kind, run))
                for _ in range(settings.rounds)
            ]
            for kind in kinds
        }
        # This raises if the server has ended the transaction meanwhile.
        holder.execute("SELECT 1")
    return rates


def cycle_rate(url: str, kind: str, seconds: float) -> float:
    ordered = kind == "ordered"
    with ackline.connect(url, durability=MATCHED_DURABILITY["postgres"]) as client:
        client.create_topic(TOPIC, retention=0)
        client.subscribe(TOPIC, GROUP, ordered=ordered)
        done, began = 0, time.monotonic()
        while time.monotonic() - began < seconds:
            keys = [str(n % KEYS) if ordered else None for n in range(done, done + CYCLE)]
            sent = client.publish_batch(TOPIC, [ackline.Outgoing(PAYLOAD, key=key) for key in keys])
            messages = client.lease_topic(TOPIC, GROUP, limit=CYCLE)
            if {message.id for message in messages} != set(sent):
                raise NotOnceError("a lease did not give what had just been published")
            done += sum(client.ack_messages(messages))
        return done / (time.monotonic() - began)
