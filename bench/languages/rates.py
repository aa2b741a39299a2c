"""The Python program of across_languages.py: URL DURABILITY COUNT PASSES."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import ackline


def rates(client: ackline.Client, topic: str, payloads: list[bytes]) -> list[float]:
    client.subscribe(topic, "batches")
    client.subscribe(topic, "consumer")
    count = len(payloads)
    batches = [payloads[start : start + 100] for start in range(0, count, 100)]
    arrived = matched = 0

    def read(message: ackline.Message) -> None:
        nonlocal arrived, matched
        matched += message.payload == payloads[arrived]
        arrived += 1

    def publish() -> None:
        for batch in batches:
            client.publish_batch(topic, batch)

    def drain() -> None:
        while messages := client.lease_topic(topic, "batches", limit=100):
            for message in messages:
                read(message)
            client.ack_messages(messages)

    def consume() -> None:
        client.consume(topic, "consumer", read, exit_on_empty=True).join()

    def rate(work: Callable[[], None]) -> float:
        began = time.perf_counter()
        work()
        return count / (time.perf_counter() - began)

    def checked_rate(work: Callable[[], None]) -> float:
        nonlocal arrived, matched
        arrived = matched = 0
        result = rate(work)
        if arrived != count or matched != count:
            raise RuntimeError("not every message arrived once")
        return result

    return [rate(publish), checked_rate(drain), checked_rate(consume)]


if __name__ == "__main__":
    durability: Any = sys.argv[2]
    sent = [os.urandom(256) for _ in range(int(sys.argv[3]))]
    with ackline.connect(sys.argv[1], durability=durability) as client:
        for number in range(int(sys.argv[4])):
            print(*rates(client, f"pass-{number}", sent))
