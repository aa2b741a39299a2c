"""What every part of the benchmark shares: settings, payloads and child processes."""

import base64
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil

PAYLOAD_BYTES = 256
BATCH = 100
HOUR = 3600
MEGABYTE = 1_000_000
MEBIBYTE = 1 << 20
# Children fork from a clean process: quick to start, and holding none of the parent's connections.
PROCESSES = multiprocessing.get_context("forkserver")
# The fork server may ignore `sys.path`, and then each child would import everything by itself.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.path.dirname(os.path.abspath(__file__)), os.environ.get("PYTHONPATH")])
)
PROCESSES.set_forkserver_preload(["loads"])

T = TypeVar("T")


@dataclass
class Settings:
    words: list[str]
    profile: str
    rounds: int
    scale: float
    snapshot_seconds: float
    record: bool

    def wants(self, *label: str) -> bool:
        text = " ".join(label)
        return all(any(choice in text for choice in word.split(",")) for word in self.words)

    def seconds(self, full: float) -> float:
        return max(0.2, full * self.scale)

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


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)
