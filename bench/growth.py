"""Costs that must not grow with the backlog or with time."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import mean, median
from typing import Any

from common import (
    BATCH,
    HOUR,
    MEGABYTE,
    Settings,
    chunks,
    in_new_process,
    random_payloads,
    resident_bytes,
)
from places import STORES, Place, fresh_place
from queues import GROUP, TOPIC
from tables import Job, verdict

import ackline

BACKLOGS = (1_000, 100_000, 1_000_000)
STEADY_SAMPLES = 40
# Tiny payloads, because these rows are about the number of messages.
SHAPES: dict[str, tuple[str, Any]] = {
    "acked": ("acked behind a stuck one", b"old"),
    "waiting": ("waiting", b"old"),
    "delayed": ("delayed", ackline.Outgoing(b"old", delay=HOUR)),
    "blocked": ("blocked behind one key", ackline.Outgoing(b"old", key="stuck")),
}


def jobs(settings: Settings) -> Iterator[Job]:
    sizes = [settings.scaled(size) for size in BACKLOGS]
    columns = [f"{size:,}" for size in sizes]
    title = "Microseconds per lease of 10 / per `stats`, by backlog"
    header = ["Backlog", *columns, "Lease growth", "Goal", "`stats` growth", "First pass"]
    for store in STORES:
        for shape, (name, _) in SHAPES.items():
            if settings.wants("growth", store, "backlog", shape):
                yield Job(
                    title, header, f"{store}, {name}", partial(backlog_row, store, shape, sizes)
                )
    title = "Steady load with `retention=0`: peak MB in the first half, then in the second"
    header = ["Store", "Messages", "Stored", "In the process", "Goal"]
    for store in STORES:
        if settings.wants("growth", store, "steady"):
            yield Job(title, header, store, partial(steady_row, store, settings.seconds(12)))


def backlog_row(store: str, shape: str, sizes: list[int]) -> list[str]:
    with ExitStack() as stack:
        built = [stack.enter_context(backlog(store, shape, size)) for size in sizes]
        # The sizes take turns, so that all meet the same noise.
        rounds = [[costs(client) for client, _ in built] for _ in range(7)]
    leases, stats = (
        [median(each[size][kind] for each in rounds) * 1e6 for size in range(len(sizes))]
        for kind in (0, 1)
    )
    growth = max(leases[1:]) / leases[0]
    return [
        *(f"{lease:,.0f} / {look:,.0f}" for lease, look in zip(leases, stats, strict=True)),
        f"{growth:.2f}x",
        verdict("1.5x", growth <= 1.5),
        f"{max(stats[1:]) / stats[0]:.2f}x",
        f"{built[-1][1]:.1f} s" if shape != "waiting" else "",
    ]


@contextmanager
def backlog(store: str, shape: str, size: int) -> Iterator[tuple[ackline.Client, float]]:
    """A client with that backlog, and the seconds of the one pass that acked or parked it."""
    with fresh_place(store) as place, ackline.connect(place.url, durability="relaxed") as client:
        client.subscribe(TOPIC, GROUP, ordered=shape == "blocked")
        client.publish(TOPIC, b"stuck", key="stuck")
        client.lease_topic(TOPIC, GROUP, visibility=HOUR)
        for batch in chunks([SHAPES[shape][1]] * size, 1000):
            client.publish_batch(TOPIC, batch)
        yield client, 0.0 if shape == "waiting" else timed(lambda: pass_over_backlog(client))
        lag = client.stats(TOPIC, GROUP).lag
        if lag != 1 + (0 if shape == "acked" else size):
            raise RuntimeError(f"{size} messages {shape} on {store} left a lag of {lag}")


def costs(client: ackline.Client) -> tuple[float, float]:
    """Means, which count the work that only some calls do."""
    lease = mean(lease_seconds(client) for _ in range(30))
    return lease, mean(timed(lambda: client.stats(TOPIC, GROUP)) for _ in range(3))


def pass_over_backlog(client: ackline.Client) -> None:
    client.publish(TOPIC, b"end")
    messages: list[ackline.Message] = []
    while not messages or messages[-1].payload != b"end":
        messages = client.lease_topic(TOPIC, GROUP, limit=10_000, visibility=HOUR, wait=60)
        client.ack_messages(messages)


def lease_seconds(client: ackline.Client) -> float:
    client.publish_batch(TOPIC, [b"new"] * 10)
    began = time.perf_counter()
    messages = client.lease_topic(TOPIC, GROUP, limit=10)
    seconds = time.perf_counter() - began
    if client.ack_messages(messages) != [True] * 10:
        raise RuntimeError(f"a lease of 10 gave {len(messages)} messages")
    return seconds


def steady_row(store: str, seconds: float) -> list[str]:
    with fresh_place(store) as place:
        return in_new_process(steady_load, place, seconds)


def steady_load(place: Place, seconds: float) -> list[str]:
    batch, total, stored, memory = random_payloads(BATCH), 0, [], []
    with ackline.connect(place.url) as client:
        client.create_topic(TOPIC, retention=0)
        client.subscribe(TOPIC, GROUP)
        for _ in range(STEADY_SAMPLES):
            until = time.monotonic() + seconds / STEADY_SAMPLES
            while time.monotonic() < until:
                client.publish_batch(TOPIC, batch)
                total += sum(client.ack_messages(client.lease_topic(TOPIC, GROUP)))
            stored.append(place.stored_bytes() / MEGABYTE)
            memory.append(resident_bytes() / MEGABYTE)
    half = STEADY_SAMPLES // 2
    peaks = [(max(samples[:half]), max(samples[half:])) for samples in (stored, memory)]
    # What grows with the load doubles. Clean-up comes in steps, which a megabyte allows for.
    is_flat = all(later <= earlier * 1.25 + 1 for earlier, later in peaks)
    cells = (f"{earlier:.1f}, {later:.1f}" for earlier, later in peaks)
    return [f"{total:,}", *cells, verdict("flat", is_flat)]


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
