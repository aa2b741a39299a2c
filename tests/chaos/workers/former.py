"""Fills a store through the release's SDK, and exits with work of every kind unfinished.

It writes a worker's history, and a legacy of the receipts and publishes that must stay valid.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import worker
from worker import calls, now, record, settle

import ackline

LARGEST_BATCH = 500
# Enough for each topic to have keys that are free once the first leases are settled.
SMALLEST_SHARE = 500
# Longer than any run, so that only the migration could end these leases or forget these ids.
LONG = 86_400


def publish(client, topic, count, keys):
    items, entries = worker.compose(count, keys, deduplicated=True, delayed=20)
    call = next(calls)
    record("publish", call, now(), topic, 1, *entries)
    if not worker.perform(call, lambda: worker.send(client, call, topic, items)):
        sys.exit("a publish failed")
    return call, topic, int(entries[0].partition(":")[0]), count


def lease(client, topic, subscription, limit, visibility):
    asked = now()
    messages = client.lease_topic(topic, subscription, limit, visibility)
    number = next(calls)
    record("lease", number, now(), subscription, asked, *map(worker.describe, messages))
    record("lasts", number, int(visibility * 1000))
    return number, messages


def work_on(client, number, messages):
    """Fails far more often than a worker does, to leave attempts and dead letters."""
    rejected, failed = messages[:1], messages[1::4]
    good = [message for place, message in enumerate(messages) if place and place % 4 != 1]
    settle(number, "reject", rejected, lambda: [rejected[0].reject()])
    settle(number, "nack", failed, lambda: client.nack_messages(failed, delay=worker.NACK_DELAY))
    settle(number, "ack", good, lambda: client.ack_messages(good))


def main(backlog, legacy, *streams):
    if Path(os.environ["PYTHONPATH"]) not in Path(ackline.__file__).parents:
        sys.exit(f"{ackline.__file__} is not the release")
    client = ackline.connect(os.environ["CHAOS_URL"], durability="strict", timeout=120)
    streams = [stream.split(",") for stream in streams]
    topics = sorted({topic for topic, _, _ in streams})
    for topic in topics:
        client.create_topic(topic, retention=1, dedup_window=LONG)
    for topic, subscription, order in streams:
        worker.subscribe(client, topic, subscription, order)
    share, publishes, leases = max(int(backlog) // len(topics) + 1, SMALLEST_SHARE), [], []
    largest, keys = min(LARGEST_BATCH, share // 10), itertools.cycle([200, 3, 100_000])
    for topic in topics:
        for done in range(0, share, largest):
            publishes.append(publish(client, topic, min(largest, share - done), next(keys)))
    limit = min(100, share // 30 + 2)
    for topic, subscription, _ in streams:
        for _ in range(max(share // 10 // limit, 5)):
            work_on(client, *lease(client, topic, subscription, limit, LONG))
        number, messages = lease(client, topic, subscription, limit, LONG)
        if len(messages) < 2:
            sys.exit(f"the backlog is too small to leave leases open on {subscription}")
        leases.append((number, {worker.name_of(each): each.receipt for each in messages}))
    for topic, subscription, _ in streams:
        lease(client, topic, subscription, limit, worker.VISIBILITY)
    left = {"publishes": publishes, "leases": leases, "next_call": next(calls)}
    Path(legacy).write_text(json.dumps(left))
    # No closing, as after a crash.
    os._exit(0)


main(*sys.argv[1:])
