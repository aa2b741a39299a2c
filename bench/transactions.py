"""What a publish in the application's transaction costs, and how soon and fast it is passed on."""

import queue
import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import copying
import psycopg
from common import Settings, check_arrived_once, random_payloads
from loads import PAYLOAD
from on_kafka import PATIENCE, filled_topic, with_bare_loop
from places import fresh_database, fresh_place, server_of
from queues import GROUP, TOPIC
from tables import Job, verdict

import ackline

SHARE_GOAL, FORWARDING_GOAL, LATENCY_GOAL_MS = 0.8, 20_000, 100
BACKLOG, COMMITS = 20_000, 100
PATHS = {
    "native": "PostgreSQL, native",
    "postgres-kafka": "PostgreSQL to Kafka",
    "sqlite-redis": "SQLite to Redis",
}


@dataclass(frozen=True)
class Shop:
    """An application's database, and the back end that it publishes to."""

    open: Callable[[], Any]
    placeholder: str
    url: str
    topic: str
    has_outbox: bool = True

    def connect(self) -> ackline.Client:
        return ackline.connect(self.url, outbox=self.open if self.has_outbox else None)

    def write(self, db: Any, table: str) -> None:
        db.execute(f"INSERT INTO {table} (body) VALUES ({self.placeholder})", [PAYLOAD])


@contextmanager
def fresh_shop(path: str) -> Iterator[Shop]:
    with ExitStack() as stack:
        if path == "sqlite-redis":
            place = stack.enter_context(fresh_place("redis"))
            opener = partial(sqlite3.connect, place.folder / "shop.db", timeout=PATIENCE)
            shop, columns = Shop(opener, "?", place.url, TOPIC), "id INTEGER PRIMARY KEY, body BLOB"
        else:
            url = stack.enter_context(fresh_database())
            opener, columns = partial(psycopg.connect, url), "id bigserial PRIMARY KEY, body bytea"
            if path == "native":
                shop = Shop(opener, "%s", url, TOPIC, has_outbox=False)
            else:
                shop = Shop(opener, "%s", server_of("kafka"), stack.enter_context(filled_topic([])))
        with closing(shop.open()) as db:
            if path == "sqlite-redis":
                db.execute("PRAGMA journal_mode = WAL")
            for table in ("orders", "events"):
                db.execute(f"CREATE TABLE {table} ({columns})")
            db.commit()
        yield shop


def await_forwarding(client: ackline.Client) -> None:
    gives_up_at = time.monotonic() + PATIENCE
    while (stats := client.outbox_stats()).depth:
        if time.monotonic() > gives_up_at:
            raise TimeoutError(f"{stats.depth} messages were not forwarded")
        time.sleep(0.02)
    if stats.set_aside:
        raise RuntimeError(f"{stats.set_aside} messages were set aside")


def commit_rate(settings: Settings, path: str) -> list[str]:
    with fresh_shop(path) as shop, shop.connect() as client, closing(shop.open()) as db:
        if path != "postgres-kafka":
            client.subscribe(shop.topic, GROUP)

        def rate(second_step: Callable[[], object]) -> float:
            began, commits = time.monotonic(), 0
            while (took := time.monotonic() - began) < settings.seconds(1):
                shop.write(db, "orders")
                second_step()
                db.commit()
                commits += 1
            if shop.has_outbox:
                await_forwarding(client)
            return commits / took

        publish = partial(client.publish, shop.topic, PAYLOAD, tx=db)
        second_row = partial(shop.write, db, "events")
        # The first round is a warm-up.
        rates = [(rate(publish), rate(second_row)) for _ in range(settings.rounds + 1)][1:]
    share = median(ours / plain for ours, plain in rates)
    figures = [f"{median(column):,.0f}" for column in zip(*rates, strict=True)]
    return [*figures, f"{share:.2f}", verdict(str(SHARE_GOAL), share >= SHARE_GOAL)]


def forwarding_rate(settings: Settings) -> list[str]:
    payloads = random_payloads(settings.scaled(BACKLOG))
    with fresh_shop("postgres-kafka") as shop, shop.connect() as client, closing(shop.open()) as db:
        # One commit makes the whole backlog appear at once.
        for payload in payloads:
            client.publish(shop.topic, payload, tx=db)
        db.execute("CREATE TABLE backlog AS SELECT * FROM ackline_outbox")
        db.commit()
        await_forwarding(client)
        check_arrived_once(payloads, with_bare_loop(shop.topic, len(payloads))[0])

        def rate() -> float:
            columns = "first_id, topic, messages, size, written_at, body"
            db.execute(f"INSERT INTO ackline_outbox ({columns}) SELECT {columns} FROM backlog")
            # A publish tells the forwarder to look, which leaves its idle wait out of the time.
            client.publish(shop.topic, PAYLOAD, tx=db)
            db.commit()
            began = time.monotonic()
            while db.execute("SELECT 1 FROM ackline_outbox LIMIT 1").fetchone():
                db.commit()
                time.sleep(0.01)
            return (len(payloads) + 1) / (time.monotonic() - began)

        found = median(rate() for _ in range(settings.rounds))
        db.commit()
        await_forwarding(client)
    return [f"{found:,.0f}", verdict(f"{FORWARDING_GOAL:,}", found >= FORWARDING_GOAL)]


def latency(settings: Settings, path: str) -> list[str]:
    started: queue.Queue[float] = queue.Queue()
    with (
        fresh_shop(path) as shop,
        shop.connect() as client,
        ackline.connect(shop.url) as worker,
        closing(shop.open()) as db,
    ):
        worker.subscribe(shop.topic, GROUP)
        worker.consume(shop.topic, GROUP, lambda _: started.put(time.monotonic()))

        def milliseconds() -> float:
            # So that commits do not fall in step with the forwarder's reads.
            time.sleep(random.uniform(0, 0.05))
            shop.write(db, "orders")
            client.publish(shop.topic, PAYLOAD, tx=db)
            began = time.monotonic()
            db.commit()
            return (started.get(timeout=PATIENCE) - began) * 1000

        # The first waits for the consumer to join its group.
        took = [milliseconds() for _ in range(settings.scaled(COMMITS, least=5) + 1)][1:]
    goal = verdict(str(LATENCY_GOAL_MS), median(took) < LATENCY_GOAL_MS)
    return [f"{median(took):.1f}", f"{max(took):.1f}", goal]


def jobs(settings: Settings) -> Iterator[Job]:
    header = ["Path", "A row and a publish", "Two rows", "Share", "Goal"]
    for path, label in PATHS.items():
        if settings.wants("transactions", "commit-rate", path):
            yield Job("Transactions a second", header, label, partial(commit_rate, settings, path))
    if settings.wants("transactions", "forwarding", "postgres-kafka"):
        title, header = "Forwarding an outbox (messages a second)", ["Path", "Rate", "Goal"]
        yield Job(title, header, PATHS["postgres-kafka"], partial(forwarding_rate, settings))
    title, header = "From commit to handler (ms)", ["Path", "Median", "Slowest", "Goal"]
    for path, label in PATHS.items():
        if settings.wants("transactions", "latency", path):
            yield Job(title, header, label, partial(latency, settings, path))
    yield from copying.jobs(settings)
