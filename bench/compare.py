"""Ackline beside its peers, from Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

import workloads
from common import BATCH, Settings
from places import MATCHED_DURABILITY, STORES, TITLES
from queues import PEERS, STANDARD, Contender, matched
from tables import Job, verdict

SECONDS_PER_RUN = 0.3
# Several processes take a while to get going and to agree that they are done.
SECONDS_IN_PARALLEL = 1.0
WARM_UP_COUNT = 1000
MAX_COUNT = 200_000
WAKE_UPS = 100


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    needs: str
    measure: Callable[[Contender, str, int], float]
    goals: tuple[float | None, float | None, float | None]
    is_latency: bool = False
    seconds: float = SECONDS_PER_RUN


ROWS = [
    Row(
        "publish-one",
        "Publish one by one",
        "publish_each",
        partial(workloads.publish_rate, batched=False),
        (2, 1, 1),
    ),
    Row(
        "publish-batch",
        "Publish 100 at a time",
        "publish_batches",
        partial(workloads.publish_rate, batched=True),
        (5, 2, 4),
    ),
    Row(
        "ack-each",
        "Lease 100, ack one by one",
        "ack_each",
        partial(workloads.drain_rate, drain=workloads.ack_each),
        (2.5, 1, 1),
    ),
    Row(
        "ack-batch",
        "Lease 100, ack as a batch",
        "ack_batches",
        partial(workloads.drain_rate, drain=workloads.ack_batches),
        (8, 3, 2),
    ),
    Row(
        "lease-one",
        "Lease 1, ack 1",
        "ack_each",
        partial(workloads.drain_rate, drain=workloads.lease_one),
        (2, 1, 1),
    ),
    Row(
        "publish-eight",
        "Publish one by one in 8 processes",
        "publish_each",
        workloads.parallel_publish_rate,
        (None, 1, None),
        seconds=SECONDS_IN_PARALLEL,
    ),
    Row(
        "wake-up",
        "Wake-up across processes, median",
        "wait_for",
        workloads.wake_up_ms,
        (2, 1, 1 / 1.5),
        is_latency=True,
    ),
]


def jobs(settings: Settings) -> Iterator[Job]:
    for index, store in enumerate(STORES):
        header = ["Work", f"Ackline `{MATCHED_DURABILITY[store]}`", "Best peer", "Times as fast"]
        header += ["Goal", *("Ackline `standard`" for _ in unmatched(store))]
        header += ["Other peers"] if len(PEERS[store]) > 1 else []
        title = f"Beside the peers on {TITLES[store]} (messages a second)"
        for row in ROWS:
            if (goal := row.goals[index]) and settings.wants("peers", store, row.name):
                yield Job(title, header, row.title, partial(table_row, row, store, goal, settings))


def unmatched(store: str) -> list[Contender]:
    """Ackline at its default durability, where the peers call for another."""
    return [] if MATCHED_DURABILITY[store] == "standard" else [STANDARD]


def table_row(row: Row, store: str, goal: float, settings: Settings) -> list[str]:
    ours = matched(store)
    peers = [peer for peer in PEERS[store] if hasattr(peer.kind, row.needs)]
    results, failures = alternate(row, store, [ours, *peers, *unmatched(store)], settings)

    def show(contender: Contender) -> str:
        value = median(results[contender])
        return f"{value:.2f} ms" if row.is_latency else f"{value:,.0f}"

    def ratio(peer: Contender) -> float:
        pairs = zip(results[ours], results[peer], strict=True)
        return median(theirs / own if row.is_latency else own / theirs for own, theirs in pairs)

    ranked = sorted((peer for peer in peers if peer not in failures), key=ratio)
    others = [f"{show(peer)} {peer.name}" for peer in ranked[1:]]
    others += [f"{peer.name} failed ({why})" for peer, why in failures.items()]
    comparison = ["none finished", "", ""]
    if ranked:
        best = ranked[0]
        outcome = verdict(f"{goal:.2g}x", ratio(best) >= goal)
        comparison = [f"{show(best)} {best.name}", f"{ratio(best):.2f}x", outcome]
    cells = [show(ours), *comparison, *map(show, unmatched(store))]
    return cells + ([", ".join(others)] if len(PEERS[store]) > 1 else [])


def alternate(
    row: Row, store: str, contenders: list[Contender], settings: Settings
) -> tuple[dict[Contender, list[float]], dict[Contender, str]]:
    """Each contender in turn, round after round, so that all meet the same noise."""
    results: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    counts: dict[Contender, int] = {}
    failures: dict[Contender, str] = {}
    for _ in range(settings.rounds):
        for contender in [contender for contender in results if contender not in failures]:
            try:
                if contender not in counts:
                    counts[contender] = calibrate(row, store, contender, settings)
                results[contender].append(row.measure(contender, store, counts[contender]))
            except Exception as error:
                if contender not in PEERS[store]:
                    raise
                failures[contender] = f"{type(error).__name__}: {str(error).strip()[:60]}"
    return results, failures


def calibrate(row: Row, store: str, contender: Contender, settings: Settings) -> int:
    if row.is_latency:
        return settings.scaled(WAKE_UPS, least=10)
    return count_for(partial(row.measure, contender, store), row.seconds, settings)


def count_for(rate: Callable[[int], float], seconds: float, settings: Settings) -> int:
    """Warms up, and finds the number of messages that keeps a contender busy for one run."""
    count = settings.scaled(WARM_UP_COUNT)
    while True:
        fits = rate(count) * seconds * settings.scale
        fits = min(MAX_COUNT, max(BATCH, int(fits) // BATCH * BATCH))
        # A much shorter run than the real one mostly measures starting and stopping.
        if fits <= count * 2:
            return int(fits)
        # A backlog that fits in one fetch overstates the rate.
        count = min(int(fits), count * 10)
