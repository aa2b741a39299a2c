"""One timed run of each kind of work, on any queue. Each checks that every message arrived once."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from common import BATCH, PROCESSES, check_arrived_once, chunks, random_payloads
from places import Place, fresh_place
from queues import Arrived, Contender

Drain = Callable[[Any, Arrived], None]


def ack_each(queue: Any, arrived: Arrived) -> None:
    queue.ack_each(BATCH, arrived)


def ack_batches(queue: Any, arrived: Arrived) -> None:
    queue.ack_batches(BATCH, arrived)


def lease_one(queue: Any, arrived: Arrived) -> None:
    queue.ack_each(1, arrived)


@contextmanager
def fresh_queue(contender: Contender, store: str) -> Iterator[tuple[Any, Place]]:
    with fresh_place(store) as place, closing(contender.open(place)) as queue:
        queue.create()
        yield queue, place


def fill(queue: Any, count: int) -> list[Any]:
    payloads = random_payloads(count, queue.takes_bytes)
    if hasattr(queue, "publish_batches"):
        queue.publish_batches(chunks(payloads, BATCH))
    else:
        queue.publish_each(payloads)
    return payloads


def check_stored(queue: Any, payloads: list[Any]) -> None:
    arrived: list[Any] = []
    if hasattr(queue, "read_back"):
        queue.read_back(arrived.append)
    else:
        (ack_batches if hasattr(queue, "ack_batches") else ack_each)(queue, arrived.append)
    check_arrived_once(payloads, arrived)


def publish_rate(contender: Contender, store: str, count: int, *, batched: bool) -> float:
    with fresh_queue(contender, store) as (queue, _):
        payloads = random_payloads(count, queue.takes_bytes)
        publish = queue.publish_batches if batched else queue.publish_each
        work = chunks(payloads, BATCH) if batched else payloads
        began = time.perf_counter()
        publish(work)
        seconds = time.perf_counter() - began
        check_stored(queue, payloads)
    return count / seconds


def drain_rate(contender: Contender, store: str, count: int, *, drain: Drain) -> float:
    with fresh_queue(contender, store) as (queue, _):
        payloads = fill(queue, count)
        arrived: list[Any] = []
        began = time.perf_counter()
        drain(queue, arrived.append)
        seconds = time.perf_counter() - began
        check_arrived_once(payloads, arrived)
    return count / seconds


def parallel_publish_rate(contender: Contender, store: str, count: int) -> float:
    with fresh_queue(contender, store) as (queue, place):
        ends, payloads = in_parallel(8, contender, place, publish_own, count // 8)
        check_stored(queue, payloads)
    return len(payloads) / max(ends)


def wake_up_ms(contender: Contender, store: str, count: int) -> float:
    """The median time from the start of a publish until a waiting process has the message."""
    with fresh_queue(contender, store) as (queue, place), children(1, extra=1) as (pool, barrier):
        waiter = pool.submit(at_barrier, contender, place, note_arrivals, count)
        barrier.wait(60)
        time.sleep(0.1)
        sent = {}
        for payload in random_payloads(count, queue.takes_bytes):
            # Uneven gaps keep the publisher out of step with any poller.
            time.sleep(random.uniform(0.004, 0.008))
            sent[payload] = time.monotonic()
            queue.publish_each([payload])
        _, _, arrivals = waiter.result()
    check_arrived_once(list(sent), [payload for payload, _ in arrivals])
    delays: list[float] = [moment - sent[payload] for payload, moment in arrivals]
    return statistics.median(delays) * 1000


def publish_own(queue: Any, count: int) -> list[Any]:
    payloads = random_payloads(count, queue.takes_bytes)
    queue.publish_each(payloads)
    return payloads


def note_arrivals(queue: Any, count: int) -> list[Any]:
    arrivals: list[Any] = []
    queue.wait_for(count, lambda payload: arrivals.append((payload, time.monotonic())))
    return arrivals


def in_parallel(processes: int, *job: Any) -> tuple[list[float], list[Any]]:
    """When each process ended, in seconds from the first start, and all that they returned."""
    with children(processes) as (pool, _):
        futures = [pool.submit(at_barrier, *job) for _ in range(processes)]
        starts, ends, results = zip(*(future.result() for future in futures), strict=True)
    return [end - min(starts) for end in ends], [item for result in results for item in result]


# A barrier or a lock can only reach a child as it starts.
shared: dict[str, Any] = {}


def share(barrier: Any, opening: Any) -> None:
    shared.update(barrier=barrier, opening=opening)


@contextmanager
def children(count: int, extra: int = 0) -> Iterator[tuple[ProcessPoolExecutor, Any]]:
    barrier = PROCESSES.Barrier(count + extra)
    with ProcessPoolExecutor(count, PROCESSES, share, (barrier, PROCESSES.Lock())) as pool:
        yield pool, barrier


def at_barrier(
    contender: Contender, place: Place, work: Callable[..., list[Any]], *arguments: Any
) -> tuple[float, float, list[Any]]:
    # Some peers change their schema as they open, and fail if two do so at once.
    with shared["opening"]:
        queue = contender.open(place)
    with closing(queue):
        shared["barrier"].wait(60)
        began = time.monotonic()
        result = work(queue, *arguments)
        return began, time.monotonic(), result
