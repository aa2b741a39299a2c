"""What a quiet client asks of its server, counted by a proxy."""

import time
from concurrent.futures import ThreadPoolExecutor

from places import fresh_place
from proxies import counted
from queues import GROUP, TOPIC
from tables import verdict

import ackline

GOAL_SECONDS = 5
BURST_THREADS = 64


def idle_calls(store: str, consumers: int, seconds: float) -> list[str]:
    with (
        fresh_place(store) as place,
        counted(place.url) as counts,
        ackline.connect(counts.url, durability="relaxed") as client,
    ):
        for number in range(consumers):
            topic, name = f"topic-{number % 10}", f"reader-{number}"
            client.subscribe(topic, name)
            client.consume(topic, name, print)
        # Each consumer's first lease is not idling.
        time.sleep(seconds / 3)
        before = counts.calls
        time.sleep(seconds)
        calls = counts.calls - before
    met = calls <= seconds / GOAL_SECONDS
    return [f"{calls:,} in {seconds:g} s", verdict(f"1 in {GOAL_SECONDS} s", met)]


def connections_after_burst(store: str, seconds: float) -> list[str]:
    with (
        fresh_place(store) as place,
        counted(place.url) as counts,
        ackline.connect(counts.url) as client,
    ):
        client.subscribe(TOPIC, GROUP)
        client.consume(TOPIC, GROUP, print)
        time.sleep(1)
        idle = counts.connections

        def publish(number: int) -> int:
            client.publish(f"burst-{number % BURST_THREADS}", b"x")
            return counts.connections

        with ThreadPoolExecutor(BURST_THREADS) as threads:
            peak = max(threads.map(publish, range(BURST_THREADS * 20)))
        time.sleep(seconds)
        left = counts.connections
    return [f"{left} of {peak}", verdict(f"{idle}, as when idle", left <= idle)]
