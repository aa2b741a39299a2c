"""The bytes that large letters, scattered messages and dedup ids take."""

import os
import re
import time
from contextlib import nullcontext
from pathlib import Path

import psutil
from common import HOUR, MEBIBYTE, MEGABYTE, chunks, in_new_process, random_payloads, resident_bytes
from lapse import store_ids
from places import SERVERS, fresh_place
from proxies import counted
from queues import GROUP, TOPIC
from tables import verdict

import ackline

LETTER_BYTES = 16 * MEBIBYTE
# As many as the stores keep together, so that no two delayed messages are neighbours.
SPACING = 128
READ_GOAL_MIB = 4
IDS_GOAL_MIB = 150


def letters_memory(store: str, count: int) -> dict[str, list[str]]:
    """The rows for listing and for redriving, which share their letters."""
    with fresh_place(store) as place:
        with ackline.connect(place.url, durability="relaxed") as client:
            client.subscribe(TOPIC, GROUP)
            for _ in range(count):
                client.publish(TOPIC, os.urandom(LETTER_BYTES))
                (message,) = client.lease_topic(TOPIC, GROUP, visibility=HOUR)
                message.reject()
        rows = {}
        for work, returned in (("list", count * LETTER_BYTES), ("redrive", 0)):
            peak = in_new_process(peak_bytes, place.url, work, count) / MEGABYTE
            goal = 1.2 * returned / MEGABYTE + 200
            rows[work] = [f"{peak:,.0f} MB", verdict(f"{goal:,.0f} MB", peak <= goal)]
    return rows


def peak_bytes(url: str, work: str, count: int) -> int:
    with ackline.connect(url, durability="relaxed", timeout=120) as client:
        before = resident_bytes()
        if work == "list":
            letters = client.dead_letters(TOPIC, GROUP, limit=count)
            done = sum(len(letter.payload) == LETTER_BYTES for letter in letters)
        else:
            done = client.redrive(TOPIC, GROUP)
    if done != count:
        raise RuntimeError(f"the {work} gave {done} of {count} letters")
    # Not `ru_maxrss`, which starts from the parent's.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 - before


def scattered_read(store: str, count: int, delay: float) -> list[str]:
    with fresh_place(store) as place:
        scatter(place.url, count, delay)
        with (
            counted(place.url) if store in SERVERS else nullcontext() as counts,
            # A new client has nothing in its caches.
            ackline.connect(counts.url if counts else place.url) as client,
        ):

            def bytes_read() -> int:
                return (
                    counts.bytes_received if counts else psutil.Process().io_counters().read_chars
                )

            before, leased = bytes_read(), 0
            while leased < count:
                messages = client.lease_topic(TOPIC, GROUP, limit=count, visibility=HOUR)
                if not messages:
                    raise RuntimeError(f"only {leased} of {count} messages were due")
                leased += len(messages)
            read = (bytes_read() - before) / MEBIBYTE
    return [f"{read:.1f} MiB", verdict(f"{READ_GOAL_MIB} MiB", read <= READ_GOAL_MIB)]


def scatter(url: str, count: int, delay: float) -> None:
    """Leaves one message of each batch unsettled, and returns when all of those are due."""
    with ackline.connect(url, durability="relaxed") as client:
        client.subscribe(TOPIC, GROUP)
        for first, *rest in chunks(random_payloads(count * SPACING), SPACING):
            client.publish_batch(TOPIC, [ackline.Outgoing(first, delay=delay), *rest])
        all_due = time.monotonic() + delay
        while messages := client.lease_topic(TOPIC, GROUP, limit=10_000):
            client.ack_messages(messages)
        if client.stats(TOPIC, GROUP).lag != count:
            raise RuntimeError("some delays ended before the other messages were acked")
    time.sleep(max(0, all_due - time.monotonic()) + 0.1)


def stored_ids(count: int) -> list[str]:
    """What the ids add to the same messages without them."""
    with fresh_place("postgres") as with_ids, fresh_place("postgres") as without:
        with ackline.connect(with_ids.url) as client:
            store_ids(client, count)
        with ackline.connect(without.url) as client:
            for batch in chunks([b"x"] * count, 1000):
                client.publish_batch(TOPIC, batch)
        added = (with_ids.stored_bytes() - without.stored_bytes()) / MEBIBYTE
    return [f"{added:,.0f} MiB", verdict(f"{IDS_GOAL_MIB} MiB", added <= IDS_GOAL_MIB)]
