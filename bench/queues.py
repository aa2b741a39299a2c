"""Ackline and each peer behind one interface, through its fastest documented calls.

A method runs a whole loop, so that the interface adds nothing per message. A queue that lacks a
method sits that row out.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import flexiq
import honker
import litequeue
import pgmq
import psycopg
import redis
from flexiq.serializers import MsgPackSerializer
from places import MATCHED_DURABILITY, Place

import ackline

TOPIC, GROUP = "orders", "billing"
LEASE_SECONDS = 300
Payloads = list[Any]
Arrived = Callable[[Any], None]

# Each process would repeat the warning that this Redis does not sync every write.
logging.getLogger("ackline").setLevel(logging.ERROR)


class Ackline:
    takes_bytes = True

    def __init__(self, place: Place, durability: Any) -> None:
        self.client = ackline.connect(place.url, durability=durability)

    def create(self) -> None:
        self.client.subscribe(TOPIC, GROUP)

    def publish_each(self, payloads: Payloads) -> None:
        for payload in payloads:
            self.client.publish(TOPIC, payload)

    def publish_batches(self, batches: Iterable[Payloads]) -> None:
        for batch in batches:
            self.client.publish_batch(TOPIC, batch)

    def ack_each(self, limit: int, arrived: Arrived) -> None:
        while messages := self.client.lease_topic(TOPIC, GROUP, limit=limit):
            for message in messages:
                arrived(message.payload)
                message.ack()

    def ack_batches(self, limit: int, arrived: Arrived) -> None:
        while messages := self.client.lease_topic(TOPIC, GROUP, limit=limit):
            for message in messages:
                arrived(message.payload)
            self.client.ack_messages(messages)

    def wait_for(self, count: int, arrived: Arrived) -> None:
        for _ in range(count):
            (message,) = self.client.lease_topic(TOPIC, GROUP, limit=1, wait=60)
            arrived(message.payload)
            message.ack()

    def close(self) -> None:
        self.client.close()


class Flexiq:
    takes_bytes = True

    def __init__(self, place: Place) -> None:
        self.queue = flexiq.Queue(db_path=place.file, serializer=MsgPackSerializer())

    def create(self) -> None:
        self.queue.subscribe_log(TOPIC, GROUP)

    def publish_each(self, payloads: Payloads) -> None:
        for payload in payloads:
            self.queue.publish(TOPIC, payload)

    def ack_each(self, limit: int, arrived: Arrived) -> None:
        while messages := self.queue.lease_topic(TOPIC, GROUP, limit, LEASE_SECONDS):
            for message in messages:
                arrived(message.args[0])
                self.queue.ack_message(TOPIC, GROUP, message.id)

    def close(self) -> None:
        self.queue.close()


class Honker:
    takes_bytes = False

    def __init__(self, place: Place) -> None:
        self.database = honker.open(place.file)
        self.queue = self.database.queue(TOPIC, visibility_timeout_s=LEASE_SECONDS)

    def create(self) -> None:
        """Opening has made the queue."""

    def publish_each(self, payloads: Payloads) -> None:
        for payload in payloads:
            self.queue.enqueue(payload)

    def publish_batches(self, batches: Iterable[Payloads]) -> None:
        for batch in batches:
            with self.database.transaction() as transaction:
                for payload in batch:
                    self.queue.enqueue(payload, tx=transaction)

    def ack_each(self, limit: int, arrived: Arrived) -> None:
        while jobs := self.queue.claim_batch(GROUP, limit):
            for job in jobs:
                arrived(job.payload)
                job.ack()

    def ack_batches(self, limit: int, arrived: Arrived) -> None:
        while jobs := self.queue.claim_batch(GROUP, limit):
            for job in jobs:
                arrived(job.payload)
            self.queue.ack_batch([job.id for job in jobs], GROUP)

    def wait_for(self, count: int, arrived: Arrived) -> None:
        async def claim() -> None:
            jobs = self.queue.claim(GROUP)
            for _ in range(count):
                job = await anext(jobs)
                arrived(job.payload)
                job.ack()

        asyncio.run(claim())

    def close(self) -> None:
        self.database.close()


class Litequeue:
    """Only its publishing competes: it has no leases, so what a dead worker took stays taken."""

    takes_bytes = False

    def __init__(self, place: Place) -> None:
        self.queue = litequeue.LiteQueue(place.file)

    def create(self) -> None:
        """Opening has made the queue."""

    def publish_each(self, payloads: Payloads) -> None:
        for payload in payloads:
            self.queue.put(payload)

    def publish_batches(self, batches: Iterable[Payloads]) -> None:
        for batch in batches:
            with self.queue.transaction():
                for payload in batch:
                    self.queue.put(payload)

    def read_back(self, arrived: Arrived) -> None:
        # Each pop sorts the whole backlog, which would take minutes.
        for row in self.queue.conn.execute(f"SELECT data FROM {self.queue.table}"):
            arrived(row[0])

    def close(self) -> None:
        self.queue.close()


class Pgmq:
    """Its SQL functions on one connection, which is faster than its pooled Python client."""

    takes_bytes = False

    def __init__(self, place: Place) -> None:
        self.place = place
        self.name = place.name
        self.connection = psycopg.connect(place.server, autocommit=True, prepare_threshold=0)
        self.execute = self.connection.cursor().execute

    def create(self) -> None:
        if self.execute("SELECT to_regnamespace('pgmq')").fetchone() == (None,):
            pgmq.install_pgmq_from_sql(dsn=self.place.server)
        self.execute("SELECT pgmq.drop_queue(queue_name) FROM pgmq.list_queues()")
        self.execute("SELECT pgmq.create(%s)", [self.name])

    def publish_each(self, payloads: Payloads) -> None:
        for payload in payloads:
            self.execute("SELECT pgmq.send(%s::text, to_jsonb(%s::text))", [self.name, payload])

    def publish_batches(self, batches: Iterable[Payloads]) -> None:
        query = "SELECT pgmq.send_batch(%s::text, ARRAY(SELECT to_jsonb(unnest(%b::text[]))))"
        for batch in batches:
            self.execute(query, [self.name, batch]).fetchall()

    def ack_each(self, limit: int, arrived: Arrived) -> None:
        while rows := self._read(limit):
            for number, payload in rows:
                arrived(payload)
                self.execute("SELECT pgmq.delete(%s::text, %s::bigint)", [self.name, number])

    def ack_batches(self, limit: int, arrived: Arrived) -> None:
        while rows := self._read(limit):
            for _, payload in rows:
                arrived(payload)
            numbers = [number for number, _ in rows]
            self.execute("SELECT pgmq.delete(%s::text, %b::bigint[])", [self.name, numbers])

    def wait_for(self, count: int, arrived: Arrived) -> None:
        self.execute("SELECT pgmq.enable_notify_insert(%s, 0)", [self.name])
        self.execute(f'LISTEN "pgmq.q_{self.name}.INSERT"')
        while count:
            rows = self._read(1)
            for number, payload in rows:
                arrived(payload)
                self.execute("SELECT pgmq.delete(%s::text, %s::bigint)", [self.name, number])
                count -= 1
            if not rows:
                list(self.connection.notifies(timeout=1, stop_after=1))

    def _read(self, limit: int) -> list[tuple[Any, ...]]:
        query = "SELECT msg_id, message #>> '{}' FROM pgmq.read(%s::text, %s::int, %s::int)"
        return self.execute(query, [self.name, LEASE_SECONDS, limit]).fetchall()

    def close(self) -> None:
        self.connection.close()


class Streams:
    takes_bytes = True

    def __init__(self, place: Place) -> None:
        self.key = place.name
        self.redis = redis.Redis.from_url(place.server, protocol=2, single_connection_client=True)

    def create(self) -> None:
        self.redis.xgroup_create(self.key, GROUP, "0", mkstream=True)

    def publish_each(self, payloads: Payloads) -> None:
        for payload in payloads:
            self.redis.xadd(self.key, {b"p": payload})

    def publish_batches(self, batches: Iterable[Payloads]) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for batch in batches:
            for payload in batch:
                pipeline.xadd(self.key, {b"p": payload})
            pipeline.execute()

    def ack_each(self, limit: int, arrived: Arrived) -> None:
        while entries := self._read(limit):
            for number, fields in entries:
                arrived(fields[b"p"])
                self.redis.xack(self.key, GROUP, number)

    def ack_batches(self, limit: int, arrived: Arrived) -> None:
        while entries := self._read(limit):
            for _, fields in entries:
                arrived(fields[b"p"])
            self.redis.xack(self.key, GROUP, *[number for number, _ in entries])

    def wait_for(self, count: int, arrived: Arrived) -> None:
        for _ in range(count):
            ((number, fields),) = self._read(1, block=4000)
            arrived(fields[b"p"])
            self.redis.xack(self.key, GROUP, number)

    def _read(self, limit: int, block: int | None = None) -> Any:
        streams: Any = self.redis.xreadgroup(GROUP, "worker", {self.key: ">"}, limit, block)
        return streams[0][1] if streams else []

    def close(self) -> None:
        self.redis.close()


@dataclass(frozen=True)
class Contender:
    name: str
    kind: Any
    arguments: tuple[str, ...] = ()

    def open(self, place: Place) -> Any:
        return self.kind(place, *self.arguments)


PEERS = {
    "sqlite": [
        Contender("flexiq", Flexiq),
        Contender("honker", Honker),
        Contender("litequeue", Litequeue),
    ],
    "postgres": [Contender("pgmq", Pgmq)],
    "redis": [Contender("Redis Streams", Streams)],
}
STANDARD = Contender("Ackline", Ackline, ("standard",))


def matched(store: str) -> Contender:
    return Contender("Ackline", Ackline, (MATCHED_DURABILITY[store],))
