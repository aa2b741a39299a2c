"""`consume` on Kafka: from Python beside a bare loop, and from Java beside a share consumer."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

import confluent_kafka
from common import Settings, check_arrived_once, chunks, random_payloads
from places import ROOT, fresh_name, server_of
from tables import Job, verdict

import ackline

COUNT = 500_000
PATIENCE = 120

Rates = list[tuple[float, float]]
Measure = Callable[[str, list[bytes], int], Rates]


def jobs(settings: Settings) -> Iterator[Job]:
    rows: list[tuple[str, str, float, Measure]] = [
        ("Python", "confluent-kafka, tracking nothing", 0.5, from_python),
        ("Java", "KafkaShareConsumer, explicit acks", 1, from_java),
    ]
    title = "Beside the peers on Kafka (messages a second)"
    header = ["Work", "Ackline", "Peer", "Times as fast", "Goal"]
    for language, peer, goal, measure in rows:
        if settings.wants("peers", "kafka", f"consume-{language.lower()}"):
            cells = partial(table_row, peer, goal, measure, settings)
            yield Job(title, header, f"`consume` from {language}", cells)


def table_row(peer: str, goal: float, measure: Measure, settings: Settings) -> list[str]:
    payloads = random_payloads(settings.scaled(COUNT, least=5000))
    with filled_topic(payloads) as topic:
        # The first round warms up the broker and the JVM.
        rates = measure(topic, payloads, settings.rounds + 1)[1:]
    ours, theirs = (median(column) for column in zip(*rates, strict=True))
    ratio = median(own / other for own, other in rates)
    figures = [f"{ours:,.0f}", f"{theirs:,.0f} {peer}", f"{ratio:.2f}x"]
    return [*figures, verdict(f"{goal}x", ratio >= goal)]


def servers() -> str:
    return server_of("kafka").removeprefix("kafka://")


@contextmanager
def filled_topic(payloads: list[bytes]) -> Iterator[str]:
    topic = fresh_name()
    with ackline.connect(f"kafka://{servers()}?linger.ms=5") as client:
        client.create_topic(topic)
        try:
            for batch in chunks(payloads, 1000):
                client.publish_batch(topic, batch)
            yield topic
        finally:
            client.delete_topic(topic)


def from_python(topic: str, payloads: list[bytes], rounds: int) -> Rates:
    def rate(consume: Callable[[str, int], tuple[list[bytes], float]]) -> float:
        arrived, seconds = consume(topic, len(payloads))
        check_arrived_once(payloads, arrived)
        return len(payloads) / seconds

    return [(rate(with_ackline), rate(with_bare_loop)) for _ in range(rounds)]


def with_ackline(topic: str, count: int) -> tuple[list[bytes], float]:
    arrived: list[bytes] = []
    group = fresh_name()
    with ackline.connect(f"kafka://{servers()}") as client:
        client.subscribe(topic, group)
        (first,) = client.lease_topic(topic, group, 1, wait=PATIENCE)
        began = time.perf_counter()
        arrived.append(first.payload)
        first.ack()
        client.consume(
            topic, group, lambda message: arrived.append(message.payload), exit_on_empty=True
        ).join()
        return arrived, time.perf_counter() - began


def with_bare_loop(topic: str, count: int) -> tuple[list[bytes], float]:
    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": servers(),
            "group.id": fresh_name(),
            "auto.offset.reset": "earliest",
            # By default a full queue stops fetching for a second, which would flatter Ackline.
            "fetch.queue.backoff.ms": 5,
        }
    )
    consumer.subscribe([topic])
    arrived = [consumer.poll(PATIENCE).value()]
    began = time.perf_counter()
    while records := consumer.consume(min(1000, count - len(arrived)), PATIENCE):
        arrived.extend([record.value() for record in records])
        if len(arrived) == count:
            break
    seconds = time.perf_counter() - began
    consumer.close()
    return arrived, seconds


def from_java(topic: str, payloads: list[bytes], rounds: int) -> Rates:
    classpath = f"{ROOT}/sdks/java/target/ackline.jar:{ROOT}/.servers/kafka/*"
    program = ["java", "-cp", classpath, f"{ROOT}/bench/languages/KafkaRates.java"]
    arguments = [servers(), topic, str(len(payloads)), str(rounds)]
    done = subprocess.run([*program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"KafkaRates failed:\n{done.stderr[-2000:]}")
    return [(float(own), float(other)) for own, other in map(str.split, done.stdout.splitlines())]
