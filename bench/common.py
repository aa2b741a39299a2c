"""What every part of the benchmark shares: settings, payloads, child processes and tables."""

import base64
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

PAYLOAD_BYTES = 256
BATCH = 100
# Children fork from a clean process: quick to start, and holding none of the parent's connections.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["queues"])

T = TypeVar("T")

# The lines of all tables so far.
printed: list[str] = []


@dataclass
class Settings:
    words: list[str]
    profile: str
    rounds: int
    scale: float
    record: bool
    matched: bool = False

    def wants(self, *label: str) -> bool:
        wanted = all(word in " ".join(label) for word in self.words)
        self.matched |= wanted
        return wanted

    def scaled(self, count: int, least: int = BATCH) -> int:
        return max(least, int(count * self.scale))


def random_payloads(count: int, as_bytes: bool = True) -> list[Any]:
    """Random ASCII, because some peers store only text."""
    data = base64.b64encode(os.urandom(count * PAYLOAD_BYTES * 3 // 4))
    return chunks(data if as_bytes else data.decode(), PAYLOAD_BYTES)


def chunks(items: Sequence[Any], size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class NotOnceError(Exception):
    pass


def check_arrived_once(sent: list[Any], arrived: list[Any]) -> None:
    distinct = set(arrived)
    if len(arrived) != len(sent) or distinct != set(sent):
        lost = len(set(sent) - distinct)
        raise NotOnceError(f"of {len(sent)}, {lost} lost, {len(arrived) - len(distinct)} repeated")


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """For memory and CPU figures that owe nothing to earlier measurements."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    """Prints each row as soon as it is measured, and nothing if there are none."""
    for number, row in enumerate(rows):
        if number == 0:
            show(f"\n## {title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
        show(f"| {' | '.join(row)} |")


def show(line: str) -> None:
    printed.append(f"{line}\n")
    print(line, flush=True)


def verdict(goal: str, met: bool) -> str:
    return goal if met else f"**{goal}: missed**"
