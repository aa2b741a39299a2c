"""Prints the rates of batch publishing, batch draining and `consume`: URL DURABILITY COUNT."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import ackline


def rates(client: ackline.Client, topic: str, count: int) -> list[float]:
    client.subscribe(topic, "batches")
    client.subscribe(topic, "consumer")
    payloads = [os.urandom(256) for _ in range(count)]
    batches = [payloads[start : start + 100] for start in range(0, count, 100)]
    arrived: list[bytes] = []

    def publish() -> None:
        for batch in batches:
            client.publish_batch(topic, batch)

    def drain() -> None:
        while messages := client.lease_topic(topic, "batches", limit=100):
            for message in messages:
                arrived.append(message.payload)
            client.ack_messages(messages)

    def consume() -> None:
        def handle(message: ackline.Message) -> None:
            arrived.append(message.payload)

        client.consume(topic, "consumer", handle, exit_on_empty=True).join()

    def rate(work: Callable[[], None]) -> float:
        began = time.perf_counter()
        work()
        return count / (time.perf_counter() - began)

    def checked_rate(work: Callable[[], None]) -> float:
        result = rate(work)
        if arrived != payloads:
            raise RuntimeError("not every message arrived once")
        arrived.clear()
        return result

    return [rate(publish), checked_rate(drain), checked_rate(consume)]


if __name__ == "__main__":
    durability: Any = sys.argv[2]
    with ackline.connect(sys.argv[1], durability=durability) as client:
        rates(client, "warm-up", int(sys.argv[3]))
        print(*rates(client, "measured", int(sys.argv[3])))
