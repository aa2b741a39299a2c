"""Costs that must not grow with the backlog, and what Ackline costs at rest."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import mean, median
from typing import Any

import psutil
from common import (
    BATCH,
    PAYLOAD_BYTES,
    Settings,
    chunks,
    in_new_process,
    print_table,
    random_payloads,
    verdict,
)
from places import ROOT, STORES, Place, fresh_place
from queues import GROUP, TOPIC

import ackline

BACKLOGS = (1_000, 100_000, 1_000_000)
STEADY_SAMPLES = 40
HOUR = 3600
MEGABYTE = 1_000_000
# Tiny payloads, because these rows are about the number of messages.
SHAPES: dict[str, tuple[str, Any]] = {
    "acked": ("acked behind a stuck one", b"old"),
    "waiting": ("waiting", b"old"),
    "delayed": ("delayed", ackline.Outgoing(b"old", delay=HOUR)),
    "blocked": ("blocked behind one key", ackline.Outgoing(b"old", key="stuck")),
}


def run(settings: Settings) -> None:
    sizes = [settings.scaled(size) for size in BACKLOGS]
    columns = [f"{size:,}" for size in sizes]
    print_table(
        "Microseconds per lease of 10 / per `stats`, by backlog",
        ["Backlog", *columns, "Lease growth", "Goal", "`stats` growth", "First pass"],
        (
            backlog_row(store, shape, sizes)
            for store in STORES
            for shape in SHAPES
            if settings.wants("growth", store, "backlog", shape)
        ),
    )
    print_table(
        "Steady load with `retention=0`: peak MB in the first half, then in the second",
        ["Store", "Messages", "Stored", "In the process", "Goal"],
        (
            [store, *at_fresh_place(store, steady_load, 12 * settings.scale)]
            for store in STORES
            if settings.wants("growth", store, "steady")
        ),
    )
    print_table("Footprint", ["What", "Measured", "Goal"], footprint_rows(settings))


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
        f"{store}, {SHAPES[shape][0]}",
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


def footprint_rows(settings: Settings) -> Iterator[list[str]]:
    if settings.wants("growth", "sqlite", "pipeline-memory"):
        for size, goal in ((10_000, 20), (100_000, 200)):
            count = settings.scaled(size)
            with fresh_place("sqlite") as place:
                with ackline.connect(place.url) as client:
                    client.subscribe(TOPIC, GROUP)
                    for batch in chunks(random_payloads(count), BATCH):
                        client.publish_batch(TOPIC, batch)
                added = in_new_process(open_records_bytes, place, count) / MEGABYTE
            what = f"{count:,} open pipeline records, beyond their payloads"
            yield [what, f"{added:.1f} MB", verdict(f"under {goal} MB", added < goal)]
    for store in STORES:
        if settings.wants("growth", store, "idle"):
            share = at_fresh_place(store, idle_share, max(0.2, 3 * settings.scale))
            what = f"An idle consumer on {store}"
            yield [what, f"{share:.2%} of a core", verdict("under 1%", share < 0.01)]
    for language in ("python", "node"):
        if settings.wants("growth", "sqlite", "import", language):
            took = median(start_up_ms(language) for _ in range(7))
            what = f"Importing the SDK and opening a new SQLite file, {language}"
            yield [what, f"{took:.0f} ms", verdict("under 50 ms", took < 50)]


def open_records_bytes(place: Place, count: int) -> int:
    read, written = 0, []

    def payload_of(message: ackline.Message) -> bytes:
        nonlocal read
        read += 1
        return message.payload

    with ackline.connect(place.url) as client:
        before = resident_bytes()
        records = client.pipeline(TOPIC, GROUP, max_in_flight=2 * count).map(payload_of)
        consumer = records.batch().sink(lambda batch: written.extend(batch))
        while read < count:
            time.sleep(0.05)
        added = resident_bytes() - before
        if written:
            raise RuntimeError("the batch flushed early, so not all of its records were open")
        consumer.stop()
    if len(set(written)) != count:
        raise RuntimeError(f"{len(set(written))} of {count} records were written")
    return added - count * PAYLOAD_BYTES


def idle_share(place: Place, seconds: float) -> float:
    with ackline.connect(place.url) as client:
        client.subscribe(TOPIC, GROUP)
        consumer = client.consume(TOPIC, GROUP, print)
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(seconds)
        used = time.process_time() - before
        consumer.stop()
    return used / seconds


START_UP = {
    "python": [
        sys.executable,
        "-c",
        "import sys, time; began = time.perf_counter(); import ackline;"
        "client = ackline.connect(sys.argv[1]); print((time.perf_counter() - began) * 1000)",
    ],
    "node": [
        "node",
        "--input-type=module",
        "-e",
        "const began = performance.now(); const { connect } = await import('ackline');"
        "await connect(process.argv[1]); console.log(performance.now() - began)",
    ],
}


def start_up_ms(language: str) -> float:
    with fresh_place("sqlite") as place:
        return float(subprocess.check_output([*START_UP[language], place.url], cwd=ROOT))


def at_fresh_place(store: str, measure: Callable[[Place, float], Any], seconds: float) -> Any:
    with fresh_place(store) as place:
        return in_new_process(measure, place, seconds)


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
