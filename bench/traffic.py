"""What keys, failures, many workers and a far server cost, each as a share of the plain rate."""

import logging
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from statistics import median
from typing import Any
from urllib.parse import urlsplit

from common import BATCH, PAYLOAD_BYTES, NotOnceError, Settings, print_table, verdict
from places import MATCHED_DURABILITY, ROOT, STORES, TITLES, fresh_place
from queues import GROUP, TOPIC
from workloads import children, shared

import ackline

PAYLOAD = b"x" * PAYLOAD_BYTES
# When each message was done, by its offset.
Finished = list[tuple[int, float]]


@dataclass(frozen=True)
class Target:
    url: str
    durability: Any
    seconds: float

    def connect(self) -> ackline.Client:
        return ackline.connect(self.url, durability=self.durability)


@dataclass(frozen=True)
class Consuming:
    backlog: int
    keys: int = 0
    # One message in this many fails its first attempt.
    failing: int = 0
    processes: int = 1
    concurrency: int = 1
    handler_seconds: float = 0


def in_processes(processes: int, work: Callable[[], Any]) -> list[Any]:
    with children(processes) as (pool, _):
        return [future.result() for future in [pool.submit(work) for _ in range(processes)]]


def fill(target: Target, messages: int, keys: int = 0) -> None:
    with target.connect() as client:
        client.subscribe(TOPIC, GROUP, ordered=keys > 0)
        for first in range(0, messages, 1000):
            offsets = range(first, min(first + 1000, messages))
            items = [
                ackline.Outgoing(PAYLOAD, key=str(n % keys) if keys else None) for n in offsets
            ]
            client.publish_batch(TOPIC, items)


def consume_for_a_while(target: Target, shape: Consuming) -> tuple[float, Finished]:
    logging.getLogger("ackline").disabled = True
    finished: Finished = []

    def handle(message: ackline.Message) -> None:
        if shape.handler_seconds:
            time.sleep(shape.handler_seconds)
        if shape.failing and message.offset % shape.failing == 0 and message.attempt == 1:
            raise RuntimeError("it fails once")
        finished.append((message.offset, time.monotonic()))

    with target.connect() as client:
        shared["barrier"].wait(60)
        began = time.monotonic()
        consumer = client.consume(TOPIC, GROUP, handle, concurrency=shape.concurrency, backoff=0)
        consumer.join(target.seconds)
        consumer.stop()
    return began, finished


def consume_rate(shape: Consuming, target: Target) -> float:
    fill(target, shape.backlog, shape.keys)
    starts, parts = zip(
        *in_processes(shape.processes, partial(consume_for_a_while, target, shape)), strict=True
    )
    finished = sorted(each for part in parts for each in part)
    moments = dict(finished)
    if len(moments) < len(finished):
        raise NotOnceError(f"{len(finished) - len(moments)} repeated")
    for offset, moment in finished:
        if 0 < shape.keys <= offset and not moments.get(offset - shape.keys, moment + 1) <= moment:
            raise NotOnceError(f"offset {offset} overtook its key's previous message")
    # A backlog that ran out early is timed to its last message.
    end = min(starts) + target.seconds
    if len(moments) == shape.backlog:
        end = min(end, max(moments.values()))
    return sum(moment <= end for moment in moments.values()) / (end - min(starts))


def single_ack_rate(target: Target) -> float:
    fill(target, 50_000)
    with target.connect() as client:
        acked, began = 0, time.monotonic()
        while time.monotonic() - began < target.seconds and (
            messages := client.lease_topic(TOPIC, GROUP, limit=BATCH)
        ):
            acked += sum(message.ack() for message in messages)
        return acked / (time.monotonic() - began)


def publish_for_a_while(target: Target, size: int, option: str | None) -> tuple[int, float]:
    ids = (f"{prefix}-{number}" for prefix in [uuid.uuid4()] for number in count())
    item = {
        None: lambda: ackline.Outgoing(PAYLOAD),
        "dedup_id": lambda: ackline.Outgoing(PAYLOAD, dedup_id=next(ids)),
        "delay": lambda: ackline.Outgoing(PAYLOAD, delay=3600),
    }[option]
    with target.connect() as client:
        shared["barrier"].wait(60)
        sent, began = 0, time.monotonic()
        while time.monotonic() - began < target.seconds:
            sent += len(client.publish_batch(TOPIC, [item() for _ in range(size)]))
        return sent, time.monotonic() - began


def publish_rate(size: int, option: str | None, processes: int, target: Target) -> float:
    fill(target, 0)
    results = in_processes(processes, partial(publish_for_a_while, target, size, option))
    with target.connect() as client:
        stored, sent = client.stats(TOPIC, GROUP).lag, sum(sent for sent, _ in results)
    if stored != sent:
        raise NotOnceError(f"{sent} published and {stored} stored")
    return sum(sent / seconds for sent, seconds in results)


def worst_publish_in_medians(target: Target) -> float:
    """Publishes steadily while clean-up deletes what 50 subscriptions have settled."""
    with target.connect() as client:
        client.create_topic(TOPIC, retention=target.seconds / 3)
        names = [f"reader-{number}" for number in range(50)]
        for name in names:
            client.subscribe(TOPIC, name)
        for _ in range(200):
            client.publish(TOPIC, PAYLOAD)
        for name in names:
            client.ack_topic(TOPIC, name, 199)
        took: list[float] = []
        while sum(took) < 2 * target.seconds:
            began = time.monotonic()
            client.publish(TOPIC, PAYLOAD)
            took.append(time.monotonic() - began)
    return max(took) / median(took)


@dataclass(frozen=True)
class Row:
    word: str
    work: str
    measure: Callable[[Target], float]
    plain: Callable[[Target], float]
    goal: float
    is_far: bool = False
    seconds: float = 1


def consuming(shape: Consuming, **changes: Any) -> Callable[[Target], float]:
    return partial(consume_rate, replace(shape, **changes))


def publishing(word: str, work: str, goal: float, option: str, size: int = 1) -> Row:
    return Row(word, work, *(partial(publish_rate, size, it, 1) for it in (option, None)), goal)


FAST = Consuming(backlog=200_000)
CREW = Consuming(backlog=40_000, processes=16, concurrency=10, handler_seconds=0.01)
ONE_KEY = Consuming(backlog=20_000, keys=1)
ROWS = (
    Row("many-keys", "`consume`, 1,000 keys", consuming(FAST, keys=1000), consuming(FAST), 0.4),
    Row(
        "one-key",
        "`consume`, one key, against single acks",
        consuming(ONE_KEY),
        single_ack_rate,
        0.7,
    ),
    Row("failures", "`consume`, 5% fail once", consuming(FAST, failing=20), consuming(FAST), 0.6),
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
        seconds=3,
    ),
    Row(
        "far-failures",
        "16 far processes, 10 ms handlers, 20% fail once",
        consuming(CREW, failing=5),
        consuming(CREW),
        0.7,
        is_far=True,
        seconds=3,
    ),
    Row(
        "far-dedup",
        "16 far publishers with `dedup_id`",
        partial(publish_rate, 1, "dedup_id", 16),
        partial(publish_rate, 1, None, 16),
        0.7,
        is_far=True,
        seconds=3,
    ),
    Row(
        "waiting-workers",
        "50 workers on one key, against one",
        consuming(ONE_KEY, processes=50),
        consuming(ONE_KEY),
        0.7,
        seconds=3,
    ),
)
RETENTION_GOAL = 10


@contextmanager
def fresh_target(settings: Settings, store: str, is_far: bool, seconds: float) -> Iterator[Target]:
    with fresh_place(store) as place:
        target = Target(place.url, MATCHED_DURABILITY[store], max(0.2, seconds * settings.scale))
        if not is_far:
            yield target
            return
        port = urlsplit(place.url).port
        command = [f"{ROOT}/target/{settings.profile}/delaying-proxy", str(port)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
            assert proxy.stdout
            yield replace(
                target, url=place.url.replace(f":{port}", f":{int(proxy.stdout.readline())}")
            )


def compared(settings: Settings, store: str, row: Row) -> list[str]:
    def once(measure: Callable[[Target], float]) -> float:
        with fresh_target(settings, store, row.is_far, row.seconds) as target:
            return measure(target)

    rounds = [(once(row.measure), once(row.plain)) for _ in range(settings.rounds)]
    rates = [f"{median(side):,.0f}" for side in zip(*rounds, strict=True)]
    share = median(rate / plain for rate, plain in rounds)
    return [row.work, *rates, f"{share:.2f}", verdict(str(row.goal), share >= row.goal)]


def retention_row(settings: Settings, store: str) -> list[str]:
    def once() -> float:
        with fresh_target(settings, store, True, 3) as target:
            return worst_publish_in_medians(target)

    worst = median(once() for _ in range(settings.rounds))
    return [TITLES[store], f"{worst:.1f}", verdict(str(RETENTION_GOAL), worst <= RETENTION_GOAL)]


def run(settings: Settings) -> None:
    servers = [store for store in STORES if store != "sqlite"]
    for store in STORES:
        print_table(
            f"Real traffic on {TITLES[store]} (messages a second)",
            ["Work", "Rate", "Plain", "Share", "Goal"],
            (
                compared(settings, store, row)
                for row in ROWS
                if (store in servers or not row.is_far)
                and settings.wants("traffic", store, row.word)
            ),
        )
    print_table(
        "The slowest far publish while clean-up deletes behind 50 subscriptions",
        ["Store", "Times the median", "Goal"],
        (
            retention_row(settings, store)
            for store in servers
            if settings.wants("traffic", store, "far-retention")
        ),
    )
