"""Ackline, Awa and ChasquiMQ on asyncio, and one timed run of each kind of work."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import awa
import chasquimq
import redis.asyncio
from common import BATCH, check_arrived_once, chunks, random_payloads
from places import MATCHED_DURABILITY, Place, fresh_database
from queues import GROUP, TOPIC, Arrived

import ackline.aio

# Ackline runs as many handlers as its peer. Awa is over twice as fast with 1,000 as with 100.
CONCURRENCY = {"postgres": 1000, "redis": 100}
POLL_SECONDS = 0.005


class Queue(Protocol):
    async def open(self, place: Place) -> None: ...
    async def publish_batch(self, payloads: list[str]) -> None: ...
    async def start(self, arrived: Arrived) -> None: ...
    async def settle(self) -> None:
        """Returns once the acks of all finished handlers are stored."""

    async def close(self) -> None: ...


class Ackline:
    async def open(self, place: Place) -> None:
        self.concurrency = CONCURRENCY[place.store]
        durability = MATCHED_DURABILITY[place.store]
        self.client = await ackline.aio.connect(place.url, durability=durability)
        await self.client.subscribe(TOPIC, GROUP)

    async def publish_batch(self, payloads: list[str]) -> None:
        await self.client.publish_batch(TOPIC, payloads)

    async def start(self, arrived: Arrived) -> None:
        async def handle(message: ackline.aio.Message) -> None:
            arrived(message.text())

        self.consumer = await self.client.consume(
            TOPIC, GROUP, handle, concurrency=self.concurrency
        )

    async def settle(self) -> None:
        if (await self.consumer.stop()).unconfirmed:
            raise RuntimeError("some acks were not stored")

    async def close(self) -> None:
        await self.client.close()


@dataclass
class Order:
    text: str


@contextmanager
def awa_database() -> Iterator[str]:
    """Its schema has a fixed name and takes seconds to create, so a row's runs share one."""
    with fresh_database() as url:
        with awa.Client(url) as client:
            client.migrate()
            client.install_queue_storage()
        yield url


class Awa:
    async def open(self, place: Place) -> None:
        self.name = place.name
        self.client = awa.AsyncClient(place.server)

    async def publish_batch(self, payloads: list[str]) -> None:
        await self.client.enqueue_many_copy([Order(each) for each in payloads], queue=self.name)

    async def start(self, arrived: Arrived) -> None:
        async def handle(job: Any) -> None:
            arrived(job.args.text)

        self.client.task(Order, queue=self.name)(handle)
        await self.client.start([(self.name, CONCURRENCY["postgres"])])

    async def settle(self) -> None:
        """Its last acks are left off its clock, because `queue_stats` can take seconds."""

    async def close(self) -> None:
        await self.client.shutdown()
        await self.client.close()


class Chasqui:
    async def open(self, place: Place) -> None:
        self.place = place
        self.queue = chasquimq.Queue(place.name, redis_url=place.server)
        self.redis = redis.asyncio.Redis.from_url(place.server)

    async def publish_batch(self, payloads: list[str]) -> None:
        await self.queue.add_bulk([{"name": TOPIC, "data": each} for each in payloads])

    async def start(self, arrived: Arrived) -> None:
        async def handle(job: chasquimq.Job) -> None:
            arrived(job.data)

        # Its stream of events costs a write for each job, and Ackline has no such thing.
        self.worker = chasquimq.Worker(
            self.place.name,
            handle,
            redis_url=self.place.server,
            concurrency=CONCURRENCY["redis"],
            events_enabled=False,
        )
        self.running = asyncio.create_task(self.worker.run())

    async def settle(self) -> None:
        stream = f"{{chasqui:{self.place.name}}}:stream"
        while (await self.redis.xpending(stream, "default"))["pending"]:
            await asyncio.sleep(POLL_SECONDS)

    async def close(self) -> None:
        await self.worker.close()
        await self.running
        await self.queue.close()
        await self.redis.aclose()


QUEUES: dict[str, Callable[[], Queue]] = {"Ackline": Ackline, "Awa": Awa, "ChasquiMQ": Chasqui}


def rate(name: str, work: str, place: Place, count: int) -> float:
    return count / asyncio.run(seconds_by_work(QUEUES[name](), place, count))[work]


async def seconds_by_work(queue: Queue, place: Place, count: int) -> dict[str, float]:
    payloads = random_payloads(count, as_bytes=False)
    arrivals: list[str] = []
    all_arrived = asyncio.Event()
    first_arrival = 0.0

    def arrived(payload: str) -> None:
        nonlocal first_arrival
        if not arrivals:
            first_arrival = time.perf_counter()
        arrivals.append(payload)
        if len(arrivals) == count:
            all_arrived.set()

    await queue.open(place)
    began = time.perf_counter()
    for batch in chunks(payloads, BATCH):
        await queue.publish_batch(batch)
    publishing = time.perf_counter() - began
    await queue.start(arrived)
    try:
        await all_arrived.wait()
        await queue.settle()
        handling = time.perf_counter() - first_arrival
    finally:
        await queue.close()
    check_arrived_once(payloads, arrivals)
    return {"publish-batch": publishing, "handler": handling}
