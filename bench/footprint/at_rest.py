"""What open records, an idle consumer and starting up cost."""

import subprocess
import sys
import time
from statistics import median

from common import (
    BATCH,
    MEGABYTE,
    PAYLOAD_BYTES,
    chunks,
    in_new_process,
    random_payloads,
    resident_bytes,
)
from places import ROOT, Place, fresh_place
from queues import GROUP, TOPIC
from tables import verdict

import ackline


def open_records(count: int, goal: int) -> list[str]:
    with fresh_place("sqlite") as place:
        with ackline.connect(place.url) as client:
            client.subscribe(TOPIC, GROUP)
            for batch in chunks(random_payloads(count), BATCH):
                client.publish_batch(TOPIC, batch)
        added = in_new_process(open_records_bytes, place, count) / MEGABYTE
    return [f"{added:.1f} MB", verdict(f"under {goal} MB", added < goal)]


def idle_processor(store: str, seconds: float) -> list[str]:
    with fresh_place(store) as place:
        share = in_new_process(idle_share, place, seconds)
    return [f"{share:.2%} of a core", verdict("under 1%", share < 0.01)]


def start_up(language: str) -> list[str]:
    took = median(start_up_ms(language) for _ in range(7))
    return [f"{took:.0f} ms", verdict("under 50 ms", took < 50)]


def open_records_bytes(place: Place, count: int) -> int:
    read, written = 0, []

    def payload_of(message: ackline.Message) -> bytes:
        nonlocal read
        read += 1
        return message.payload

    with ackline.connect(place.url) as client:
        before = resident_bytes()
        records = client.pipeline(TOPIC, GROUP, max_in_flight=2 * count).map(payload_of)
        consumer = records.batch().sink(lambda batch: written.extend(batch))
        while read < count:
            time.sleep(0.05)
        added = resident_bytes() - before
        if written:
            raise RuntimeError("the batch flushed early, so not all of its records were open")
        consumer.stop()
    if len(set(written)) != count:
        raise RuntimeError(f"{len(set(written))} of {count} records were written")
    return added - count * PAYLOAD_BYTES


def idle_share(place: Place, seconds: float) -> float:
    with ackline.connect(place.url) as client:
        client.subscribe(TOPIC, GROUP)
        consumer = client.consume(TOPIC, GROUP, print)
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(seconds)
        used = time.process_time() - before
        consumer.stop()
    return used / seconds


START_UP = {
    "python": [
        sys.executable,
        "-c",
        "import sys, time; began = time.perf_counter(); import ackline;"
        "client = ackline.connect(sys.argv[1]); print((time.perf_counter() - began) * 1000)",
    ],
    "node": [
        "node",
        "--input-type=module",
        "-e",
        "const began = performance.now(); const { connect } = await import('ackline');"
        "await connect(process.argv[1]); console.log(performance.now() - began)",
    ],
}


def start_up_ms(language: str) -> float:
    with fresh_place("sqlite") as place:
        return float(subprocess.check_output([*START_UP[language], place.url], cwd=ROOT))
