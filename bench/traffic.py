"""What keys, failures, many workers and a far server cost, each as a share of the plain rate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from common import BATCH, Settings
from loads import (
    Consuming,
    Target,
    consume_rate,
    fresh_target,
    publish_rate,
    single_ack_rate,
    streams_reader_rate,
    worst_publish_in_medians,
)
from places import SERVERS, STORES, TITLES
from tables import Job, verdict


@dataclass(frozen=True)
class Row:
    word: str
    work: str
    measure: Callable[[Target], float]
    plain: Callable[[Target], float]
    goal: float
    is_far: bool = False
    seconds: float = 1
    stores: tuple[str, ...] = STORES


def consuming(shape: Consuming, **changes: Any) -> Callable[[Target], float]:
    return partial(consume_rate, replace(shape, **changes))


def publishing(word: str, work: str, goal: float, option: str, size: int = 1) -> Row:
    measure, plain = (partial(publish_rate, size, each, 1) for each in (option, None))
    return Row(word, work, measure, plain, goal, seconds=0.5)


FAST = Consuming(backlog=200_000)
# Long enough to drain it, so that a row pays for no work on messages that it never reaches.
DRAINING = 10
CREW = Consuming(backlog=70_000, processes=16, concurrency=10, handler_seconds=0.01, warm_up=2)
ONE_KEY = Consuming(backlog=20_000, keys=1)
KEY_BATCHES = consuming(FAST, keys=1, key_batch=BATCH)
ROWS = (
    Row(
        "many-keys",
        "`consume`, 1,000 keys",
        consuming(FAST, keys=1000),
        consuming(FAST),
        0.4,
        seconds=DRAINING,
    ),
    Row(
        "one-key",
        "`consume`, one key, against single acks",
        consuming(ONE_KEY),
        single_ack_rate,
        0.7,
    ),
    Row(
        "key-batch",
        "`consume`, one key, `key_batch=100`",
        KEY_BATCHES,
        consuming(FAST),
        0.25,
        seconds=DRAINING,
    ),
    Row(
        "key-batch-streams",
        "`key_batch=100`, against one Redis Streams reader",
        KEY_BATCHES,
        streams_reader_rate,
        1,
        seconds=DRAINING,
        stores=("redis",),
    ),
    Row(
        "failures",
        "`consume`, 5% fail once",
        consuming(FAST, failing=20),
        consuming(FAST),
        0.6,
        seconds=DRAINING,
    ),
    publishing("dedup-one", "One publish with `dedup_id`", 0.8, "dedup_id"),
    publishing("delay-one", "One publish with a delay", 0.8, "delay"),
    publishing("dedup-batch", "100 with `dedup_id`s", 0.4, "dedup_id", BATCH),
    Row(
        "far-ordered",
        "16 far processes, 10 ms handlers, ordered",
        consuming(CREW, keys=CREW.backlog),
        consuming(CREW),
        0.7,
        is_far=True,
        seconds=1.5,
        stores=SERVERS,
    ),
    Row(
        "far-failures",
        "16 far processes, 10 ms handlers, 20% fail once",
        consuming(CREW, failing=5),
        consuming(CREW),
        0.7,
        is_far=True,
        seconds=1.5,
        stores=SERVERS,
    ),
    Row(
        "far-dedup",
        "16 far publishers with `dedup_id`",
        partial(publish_rate, 1, "dedup_id", 16),
        partial(publish_rate, 1, None, 16),
        0.7,
        is_far=True,
        seconds=1.5,
        stores=SERVERS,
    ),
    Row(
        "waiting-workers",
        "50 workers on one key, against one",
        consuming(ONE_KEY, backlog=100_000, processes=50, warm_up=3),
        consuming(ONE_KEY, backlog=100_000, warm_up=1),
        0.7,
    ),
)
RETENTION_GOAL = 10


def compared(settings: Settings, store: str, row: Row) -> list[str]:
    def once(measure: Callable[[Target], float]) -> float:
        with fresh_target(settings, store, row.is_far, row.seconds) as target:
            return measure(target)

    rounds = [(once(row.measure), once(row.plain)) for _ in range(settings.rounds)]
    rates = [f"{median(side):,.0f}" for side in zip(*rounds, strict=True)]
    share = median(rate / plain for rate, plain in rounds)
    return [*rates, f"{share:.2f}", verdict(str(row.goal), share >= row.goal)]


def retention_row(settings: Settings, store: str) -> list[str]:
    def once() -> float:
        with fresh_target(settings, store, True, 3) as target:
            return worst_publish_in_medians(target)

    worst = median(once() for _ in range(settings.rounds))
    return [f"{worst:.1f}", verdict(str(RETENTION_GOAL), worst <= RETENTION_GOAL)]


def jobs(settings: Settings) -> Iterator[Job]:
    header = ["Work", "Rate", "Plain", "Share", "Goal"]
    for store in STORES:
        title = f"Real traffic on {TITLES[store]} (messages a second)"
        for row in ROWS:
            if store in row.stores and settings.wants("traffic", store, row.word):
                yield Job(title, header, row.work, partial(compared, settings, store, row))
    title = "The slowest far publish while clean-up deletes behind 50 subscriptions"
    header = ["Store", "Times the median", "Goal"]
    for store in SERVERS:
        if settings.wants("traffic", store, "far-retention"):
            yield Job(title, header, TITLES[store], partial(retention_row, settings, store))
