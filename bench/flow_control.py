"""What fairness, priorities, limits and filters cost, and how exact and prompt they are."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

from common import BATCH, Settings
from loads import PAYLOAD, Consuming, Target, fill, fresh_target, in_processes
from places import STORES, TITLES
from queues import GROUP, TOPIC
from tables import Job, verdict
from traffic import DRAINING, FAST, Row, compared, consuming
from workloads import shared

import ackline

BURST = 1_000_000
PROCESSES = 8
WARM_UP = 1.5


def of_many_tenants(number: int) -> dict[str, Any]:
    return {"tenant": f"tenant-{number % 1000}"}


def of_three_priorities(number: int) -> dict[str, Any]:
    return {"priority": number % 3 - 1}


def with_a_header(_: int) -> dict[str, Any]:
    return {"headers": {"type": "order.placed"}}


def row(word: str, work: str, options: Callable[[int], dict[str, Any]], **settings: Any) -> Row:
    measure = consuming(FAST, options=options, settings=settings)
    return Row(word, work, measure, consuming(FAST), 0.5, seconds=DRAINING)


HIGH = ackline.Rate(10_000_000, burst=1_000_000)
ROWS = (
    row("fair", "`fair` over 1,000 tenants", of_many_tenants, fair=True),
    row("priorities", "Three priorities", of_three_priorities),
    row("limits", "A cap and a rate, not reached", of_many_tenants, max_leased=BURST, rate=HIGH),
    row(
        "tenant-limits",
        "The same for each of 1,000 tenants",
        of_many_tenants,
        tenant_max_leased=BURST,
        tenant_rate=HIGH,
    ),
    row("where", "`where`, passing all", with_a_header, where={"type": "order.*"}),
)


def overtaking(settings: Settings, store: str, is_urgent: bool) -> list[str]:
    """Milliseconds to the handler: for a worker that starts after the publish, then as it runs."""
    backlog = Consuming(settings.scaled(BURST, 50_000), settings={"fair": not is_urgent})
    options: dict[str, Any] = {"priority": 1} if is_urgent else {"tenant": "quiet"}
    arrived = threading.Semaphore(0)

    def handle(message: ackline.Message) -> None:
        if message.payload == b"first":
            arrived.release()
        time.sleep(0.01)

    def wait_after(step: Callable[[], object]) -> float:
        began = time.monotonic()
        step()
        if not arrived.acquire(timeout=60):
            raise TimeoutError("it never came")
        return (time.monotonic() - began) * 1000

    with fresh_target(settings, store, False, 1) as target, target.connect() as client:
        fill(target, replace(backlog, options=lambda _: {"tenant": "busy"}))
        publish = partial(client.publish, TOPIC, "first", **options)
        publish()
        starting = wait_after(lambda: client.consume(TOPIC, GROUP, handle, concurrency=4))
        time.sleep(0.5)
        running = median(wait_after(publish) for _ in range(21))
    return [
        *(f"{running:.0f}", verdict("100", running <= 100)),
        *(f"{starting:.0f}", verdict("1,000", starting <= 1000)),
    ]


def handled_spans(target: Target, seconds_each: float) -> list[tuple[float, float]]:
    spans = []

    def handle(_: ackline.Message) -> None:
        began = time.monotonic()
        time.sleep(seconds_each)
        spans.append((began, time.monotonic()))

    with target.connect() as client:
        shared["barrier"].wait(60)
        consumer = client.consume(TOPIC, GROUP, handle, concurrency=4)
        time.sleep(WARM_UP + target.seconds + 0.5)
        consumer.stop()
    return spans


def use_of(settings: Settings, store: str, cap: int | None, rate: ackline.Rate | None) -> list[str]:
    with fresh_target(settings, store, False, 5) as target:
        fill(target, Consuming(20_000, settings={"max_leased": cap, "rate": rate}))
        work = partial(handled_spans, target, 0.1 if cap else 0.005)
        spans = sorted(itertools.chain(*in_processes(PROCESSES, work)))
    start = spans[0][0] + WARM_UP
    end = start + target.seconds
    if rate:
        allowed = rate.burst + rate.count * target.seconds / rate.per.total_seconds()
        use = sum(start <= began < end for began, _ in spans) / allowed
    else:
        busy = sum(max(min(ended, end) - max(began, start), 0) for began, ended in spans)
        use = busy / target.seconds / (cap or 1)
    return [f"{use:.1%}", verdict("95% to 100%", 0.95 <= use <= 1)]


def lease_milliseconds(settings: Settings, store: str, tenants: int) -> float:
    def options(number: int) -> dict[str, Any]:
        return {"tenant": f"tenant-{number % tenants}"}

    with fresh_target(settings, store, False, 1) as target, target.connect() as client:
        fill(
            target,
            Consuming(settings.scaled(300_000, 5000), options=options, settings={"fair": True}),
        )
        took = []
        for _ in range(settings.scaled(300, 20)):
            began = time.monotonic()
            messages = client.lease_topic(TOPIC, GROUP, BATCH)
            took.append(time.monotonic() - began)
            if (
                len({message.tenant for message in messages}) != BATCH
                or messages[0].payload != PAYLOAD
            ):
                raise RuntimeError("a lease did not have one message of each of 100 tenants")
            client.ack_messages(messages)
    return median(took) * 1000


def many_tenants(settings: Settings, store: str) -> list[str]:
    few, many = (lease_milliseconds(settings, store, tenants) for tenants in (100, 100_000))
    return [f"{few:.2f}", f"{many:.2f}", f"{many / few:.2f}", verdict("2", many <= 2 * few)]


def jobs(settings: Settings) -> Iterator[Job]:
    def wants(store: str, word: str) -> bool:
        return settings.wants("flow", store, word)

    for store, each in itertools.product(STORES, ROWS):
        if wants(store, each.word):
            header = ["`consume` with", "Rate", "Plain", "Share", "Goal"]
            measure = partial(compared, settings, store, each)
            yield Job(
                "Flow control (messages a second)", header, f"{TITLES[store]}: {each.work}", measure
            )
    title = "From publish to handler behind 1,000,000 messages (ms)"
    header = ["Message", "Running worker", "Goal", "New worker", "Goal"]
    for store, (word, what) in itertools.product(
        STORES, [("quiet", "a quiet tenant's"), ("urgent", "an urgent one")]
    ):
        if wants(store, word):
            measure = partial(overtaking, settings, store, word == "urgent")
            yield Job(title, header, f"{TITLES[store]}: {what}", measure)
    limits = {
        "a cap of 10, with 100 ms handlers": (10, None),
        "`Rate(50)`": (None, ackline.Rate(50)),
        "`Rate(1000, burst=50)`": (None, ackline.Rate(1000, burst=50)),
    }
    for store, (what, limit) in itertools.product(STORES, limits.items()):
        if wants(store, "binding"):
            title, measure = (
                "Use of a limit that binds, over 8 processes",
                partial(use_of, settings, store, *limit),
            )
            yield Job(title, ["Limit", "Use", "Goal"], f"{TITLES[store]}: {what}", measure)
    header = ["Store", "100 tenants", "100,000", "Times", "Goal"]
    for store in STORES:
        if wants(store, "many-tenants"):
            yield Job(
                "A fair lease of 100 (ms)",
                header,
                TITLES[store],
                partial(many_tenants, settings, store),
            )
