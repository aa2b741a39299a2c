"""What a publish costs while a million dedup ids lapse together."""

import time
import uuid
from collections.abc import Iterator
from functools import partial

from common import HOUR, Settings
from loads import PAYLOAD
from places import MATCHED_DURABILITY, STORES, TITLES, fresh_place
from queues import TOPIC
from tables import Job, verdict

import ackline

IDS = 1_000_000
BEFORE_SECONDS = 2
# Long enough for the background clean-up to start.
DURING_SECONDS = 6
GOAL = 0.9


def jobs(settings: Settings) -> Iterator[Job]:
    title = f"Publishes with `dedup_id` a second, as {settings.scaled(IDS):,} ids lapse together"
    header = ["Store", "During", "Before", "Share", "Goal", "Slowest during", "Slowest before"]
    for store in STORES:
        if settings.wants("lapse", store):
            yield Job(title, header, TITLES[store], partial(table_row, settings, store))


def table_row(settings: Settings, store: str) -> list[str]:
    with (
        fresh_place(store) as place,
        ackline.connect(place.url, durability=MATCHED_DURABILITY[store]) as client,
    ):
        dedup_id, message_id = store_ids(client, settings.scaled(IDS))
        before = publish_times(client, settings.seconds(BEFORE_SECONDS))
        # All the stored ids are now older than this window.
        client.create_topic(TOPIC, dedup_window=sum(before))
        during = publish_times(client, settings.seconds(DURING_SECONDS))
        if client.publish(TOPIC, b"x", dedup_id=dedup_id) == message_id:
            raise RuntimeError("a shorter window did not make the ids lapse")
    rates = [len(times) / sum(times) for times in (during, before)]
    share = rates[0] / rates[1]
    return [
        *(f"{rate:,.0f}" for rate in rates),
        f"{share:.2f}",
        verdict(str(GOAL), share >= GOAL),
        *(f"{max(times) * 1000:,.0f} ms" for times in (during, before)),
    ]


def store_ids(client: ackline.Client, count: int) -> tuple[str, str]:
    """Publishes one byte under each of so many UUIDs. Gives the last, and its message's id."""
    client.create_topic(TOPIC, dedup_window=HOUR)
    for first in range(0, count, 1000):
        dedup_ids = [str(uuid.uuid4()) for _ in range(min(1000, count - first))]
        items = [ackline.Outgoing(b"x", dedup_id=each) for each in dedup_ids]
        message_ids = client.publish_batch(TOPIC, items)
    return dedup_ids[-1], message_ids[-1]


def publish_times(client: ackline.Client, seconds: float) -> list[float]:
    times = []
    end = time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        client.publish(TOPIC, PAYLOAD, dedup_id=str(uuid.uuid4()))
        times.append(time.monotonic() - began)
    return times
