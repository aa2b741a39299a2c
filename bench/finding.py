"""Whether the calls about one message, a search and schedules cost more as a topic grows."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import median
from typing import Any

from common import BATCH, HOUR, MEBIBYTE, Settings, in_new_process, resident_bytes
from loads import PAYLOAD, Consuming, Target, fill, fresh_target
from places import STORES, TITLES
from queues import GROUP, TOPIC
from tables import Job, verdict

import ackline

FEW, MANY, SCHEDULES = 1000, 1_000_000, 10_000
CALLS = 100


def milliseconds(call: Callable[[Any], object], arguments: Iterable[Any]) -> float:
    """The median. Each call must give something true."""
    took = []
    for argument in arguments:
        began = time.monotonic()
        if not call(argument):
            raise RuntimeError("a call found nothing")
        took.append(time.monotonic() - began)
    return median(took) * 1000


def growth(small: float, large: float, goal: float) -> list[str]:
    times = large / small
    return [f"{small:.2f}", f"{large:.2f}", f"{times:.2f}", verdict(str(goal), times <= goal)]


def by_id(settings: Settings, store: str, name: str) -> list[str]:
    def cost(messages: int) -> float:
        with fresh_target(settings, store, False, 1) as target, target.connect() as client:
            client.subscribe(TOPIC, GROUP)
            batches = (client.publish_batch(TOPIC, [PAYLOAD] * FEW) for _ in range(messages // FEW))
            ids = random.Random(1).sample([each for batch in batches for each in batch], CALLS)
            return milliseconds(partial(getattr(client, name), TOPIC), ids)

    return growth(cost(FEW), cost(settings.scaled(MANY, FEW)), 2)


def lease_cost(client: ackline.Client, count: int = CALLS) -> float:
    def lease_and_ack(_: int) -> bool:
        return any(client.ack_messages(client.lease_topic(TOPIC, GROUP, BATCH)))

    return milliseconds(lease_and_ack, range(count))


def among_schedules(settings: Settings, store: str) -> list[str]:
    def cost(schedules: int) -> float:
        with fresh_target(settings, store, False, 1) as target, target.connect() as client:
            fill(target, Consuming(10 * CALLS * BATCH))
            for number in range(schedules):
                client.schedule(TOPIC, f"job-{number}", PAYLOAD, every=HOUR + number)
            return lease_cost(client, 10 * CALLS)

    return growth(cost(0), cost(settings.scaled(SCHEDULES)), 1.5)


def search_all(target: Target) -> float:
    """Returns the MiB by which the process grew, at most."""
    with target.connect() as client:
        before, peak = resident_bytes(), 0
        start: str | None = "earliest"
        while start:
            start = client.browse(TOPIC, start=start, contains="not there").next
            peak = max(peak, resident_bytes() - before)
    return peak / MEBIBYTE


def searching(settings: Settings, store: str) -> list[str]:
    with fresh_target(settings, store, False, 1) as target, target.connect() as client:
        fill(target, Consuming(settings.scaled(MANY, 50_000)))
        growths: list[float] = []
        search = threading.Thread(target=lambda: growths.append(in_new_process(search_all, target)))
        began, slowest = time.monotonic(), 0.0
        search.start()
        while search.is_alive():
            slowest = max(slowest, lease_cost(client, 1))
            time.sleep(0.02)
        return [f"{time.monotonic() - began:.1f}", f"{growths[0]:.0f}", f"{slowest:.1f}"]


def jobs(settings: Settings) -> Iterator[Job]:
    title = "Calls as a topic grows (ms)"
    header = ["Call", "Small", "Large", "Times", "Goal"]
    for store in STORES:
        for name in ("get_message", "cancel"):
            if settings.wants("finding", store, name):
                label = f"{TITLES[store]}: `{name}` among 1,000 and 1,000,000 messages"
                yield Job(title, header, label, partial(by_id, settings, store, name))
        if settings.wants("finding", store, "schedules"):
            label = f"{TITLES[store]}: lease and ack 100, with no schedules and 10,000"
            yield Job(title, header, label, partial(among_schedules, settings, store))
    header = ["Store", "Seconds", "Memory (MiB)", "Slowest lease and ack meanwhile (ms)"]
    for store in STORES:
        if settings.wants("finding", store, "search"):
            measure = partial(searching, settings, store)
            yield Job("A search through 1,000,000 messages", header, TITLES[store], measure)
