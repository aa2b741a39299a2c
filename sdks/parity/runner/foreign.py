"""Writes to Kafka as a client other than Ackline would."""

from typing import Any

from confluent_kafka import Producer

from .project import TIMEOUT


def produce(url: str, topic: str, record: dict[str, Any]) -> None:
    producer = Producer({"bootstrap.servers": url.removeprefix("kafka://").partition("?")[0]})
    headers = [tuple(header) for header in record["headers"]]
    errors = []
    producer.produce(
        topic,
        record["value"],
        record["key"],
        headers=headers,
        on_delivery=lambda error, _: errors.append(error),
    )
    producer.flush(TIMEOUT)
    assert errors == [None], f"Kafka did not take the record: {errors}"
