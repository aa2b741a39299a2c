"""The Python program of footprint/threads.py: URL WORK COUNT."""

import asyncio
import logging
import sys
import time

import ackline
import ackline.aio


async def calls(url: str, count: int) -> None:
    async with await ackline.aio.connect(url, durability="relaxed", timeout=120) as client:
        await client.subscribe("busy", "reader")
        await client.subscribe("empty", "reader")
        kinds = (
            lambda: client.publish("busy", "x"),
            lambda: client.lease_topic("busy", "reader", limit=1),
            lambda: client.lease_topic("empty", "reader", limit=1, wait=1),
            lambda: client.stats("empty", "reader"),
        )
        await asyncio.gather(*(kinds[number % 4]() for number in range(count)))


def consumers(url: str, count: int) -> None:
    with ackline.connect(url, durability="relaxed") as client:
        for number in range(count):
            topic, name = f"topic-{number % 10}", f"reader-{number}"
            client.subscribe(topic, name)
            client.consume(topic, name, print)
        time.sleep(1)


if __name__ == "__main__":
    logging.getLogger("ackline").setLevel(logging.ERROR)
    if sys.argv[2] == "calls":
        asyncio.run(calls(sys.argv[1], int(sys.argv[3])))
    else:
        consumers(sys.argv[1], int(sys.argv[3]))
