"""Every release must read what earlier ones stored. Add fixtures, and never edit one."""

import json
from datetime import UTC, datetime

import pytest
from kafka_support import HERE, TIMEOUT

import ackline

FORMAT_1 = json.loads((HERE / "fixtures/format-1.json").read_text())
commits = pytest.mark.parametrize("commit", FORMAT_1["commits"], ids=lambda commit: commit["holds"])


@commits
def test_a_commit_of_format_1_drains_exactly(commit, topic, join):
    topic.fill(commit["records"])
    topic.commit(commit["offset"], commit["metadata"])
    expected = [
        (offset, each["attempt"])
        for each in commit["deliveries"]
        for offset in range(each["first"], each["last"] + 1, each.get("step", 1))
    ]

    client = join(topic, max_attempts=commit["max_attempts"])
    assert client.stats(*topic.address).lag == len(expected) + len(commit["dead"])
    seen = topic.drain(client)
    assert sorted((int(message.text()), message.attempt) for message in seen) == sorted(expected)
    letters = client.dead_letters(*topic.address)
    assert [{"offset": each.offset, "attempt": each.attempt} for each in letters] == commit["dead"]
    assert (topic.committed(), topic.metadata()) == ([commit["records"]], "")


def test_the_same_commit_in_a_newer_format_is_refused_and_left_alone(topic, join):
    commit = FORMAT_1["commits"][1]
    newer = commit["metadata"].replace("ackline/1:", "ackline/2:")
    topic.fill(commit["records"])
    topic.commit(commit["offset"], newer)
    with join(topic) as client:
        with pytest.raises(ackline.IncompatibleError):
            client.stats(*topic.address)
        with pytest.raises(ackline.IncompatibleError):
            client.lease_topic(*topic.address, wait=TIMEOUT)
    assert (topic.committed(), topic.metadata()) == ([commit["offset"]], newer)


def test_a_dead_letter_of_format_1_is_listed_and_a_newer_one_is_refused(topic, join):
    name, failure_record = f"{topic.name}.{topic.group}.dlq", FORMAT_1["dead_letter"]
    topic.create(name)
    client, producer = join(topic), topic.producer()

    def bury(failure_record):
        producer.produce(
            name, "value", "key", headers={"a": "b", "ackline.dead_letter": failure_record}
        )
        assert producer.flush(TIMEOUT) == 0

    bury(failure_record)
    (letter,) = client.dead_letters(*topic.address)
    assert (letter.text(), letter.key, letter.headers) == ("value", "key", {"a": "b"})
    assert (letter.partition, letter.offset, letter.attempt) == (2, 3, 4)
    assert (letter.reason, letter.published_at) == ("bad total", datetime(2026, 1, 1, tzinfo=UTC))

    bury(failure_record.replace('"version":1', '"version":2'))
    with pytest.raises(ackline.IncompatibleError):
        client.dead_letters(*topic.address)
