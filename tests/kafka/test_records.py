"""Records to and from other clients, and dead letters."""

import json

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from kafka_support import HERE, TIMEOUT, java, offsets, until

import ackline

# Each is a key, a value and headers.
ORDINARY = [
    ("κλειδί".encode(), bytes(range(256)), [("trace", "🙂\0".encode())]),
    (b"", b"", [("empty", b"")]),
    (None, b"no key", []),
]
UNUSUAL = [
    (b"tombstone", None, []),
    (b"\xff\x00\xfe", b"binary key", []),
    (b"k", b"repeated", [("a", b"1"), ("b", b"2"), ("a", b"3")]),
    (b"k", b"null and binary", [("null", None), ("binary", b"\xff"), ("text", b"t")]),
]


def publish(client, topic, records):
    for key, value, headers in records:
        headers = {name: text.decode() for name, text in headers}
        key = None if key is None else key.decode()
        client.publish(topic.name, value, key=key, headers=headers)


def produce(topic, records, **settings):
    fields = ("key", "value", "headers")
    topic.produce((dict(zip(fields, record, strict=True)) for record in records), **settings)


def of_message(message):
    value = None if message.is_tombstone else message.payload
    return message.raw_key, value, [(name.decode(), data) for name, data in message.raw_headers]


def of_record(record):
    return record.key(), record.value(), record.headers() or []


def line(record):
    key, value, headers = record
    fields = [key, value, *(field for name, data in headers for field in (name.encode(), data))]
    return ",".join("-" if field is None else field.hex() for field in fields)


def test_records_pass_both_ways_with_confluent_kafka(topic, join):
    client = join(topic)
    publish(client, topic, ORDINARY)
    assert list(map(of_record, topic.read())) == ORDINARY

    large = [(b"k" * 70_000, b"large", [("large", b"h" * 70_000)])]
    produce(topic, ORDINARY + UNUSUAL + large)
    messages = topic.drain(client)
    assert list(map(of_message, messages)) == ORDINARY * 2 + UNUSUAL + large
    assert [message.headers for message in messages[-3:-1]] == [{"a": "3", "b": "2"}, {"text": "t"}]


def test_records_and_their_partitions_agree_with_the_java_client(new_topic, join):
    topic = new_topic(7)
    client = join(topic)
    ours = ORDINARY + [(f"key {number}".encode(), b"x", []) for number in range(40)]
    publish(client, topic, ours)
    sent = map(line, ours + UNUSUAL)
    printed = java(HERE / "Peer.java", topic.servers, topic.name, "7", str(len(ours)), *sent)
    assert sorted(printed.split()) == sorted(map(line, ours))

    messages = topic.drain(client)
    arrived = [line(of_message(message)) for message in messages]
    assert sorted(arrived) == sorted(map(line, ours * 2 + UNUSUAL))
    places = {(each.raw_key, each.partition) for each in messages if each.raw_key is not None}
    assert len(places) == len(dict(places))
    assert len(set(dict(places).values())) == 7


def test_every_compression_is_read(topic, join):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        topic.produce([{"value": codec * 1000}], compression_type=codec)
    assert [message.text() for message in topic.drain(join(topic))] == [c * 1000 for c in codecs]


def test_a_dead_letter_is_the_record_and_one_more_header(topic, join):
    produce(topic, ORDINARY + UNUSUAL)
    client = join(topic)
    messages = topic.lease(client, 7)
    for message in messages:
        assert message.reject(reason=f"bad {message.offset}")
    assert topic.committed() == [7]

    records = list(map(of_record, topic.read(f"{topic.name}.{topic.group}.dlq")))
    name, failure_record = [headers.pop() for _, _, headers in records][3]
    assert records == ORDINARY + UNUSUAL
    assert name == "ackline.dead_letter"
    assert json.loads(failure_record) == {
        "version": 1,
        "partition": 0,
        "offset": 3,
        "published_at_us": round(messages[3].published_at.timestamp() * 1e6),
        "attempt": 1,
        "reason": "bad 3",
    }
    letters = client.dead_letters(*topic.address, limit=2, after=messages[2].id)
    assert [(letter.id, letter.reason) for letter in letters] == [
        (messages[3].id, "bad 3"),
        (messages[4].id, "bad 4"),
    ]
    assert client.stats(*topic.address).dead == 7


def raise_limit(admin, name):
    limit = ConfigEntry("max.message.bytes", "9000", incremental_operation=AlterConfigOpType.SET)
    change = ConfigResource("topic", name, incremental_configs=[limit])
    admin.incremental_alter_configs([change])[change].result()


def test_a_letter_that_is_refused_stays_unsettled_and_holds_up_nothing(topic, join):
    letters = f"{topic.name}.{topic.group}.dlq"
    topic.create(letters, max_message_bytes=1000)
    topic.produce({"value": value} for value in ("x" * 5000, "fine", "fine"))
    client = join(topic)
    large, small = topic.lease(client, 2)
    with pytest.raises(ackline.TooLargeError):
        large.reject()
    assert small.ack()
    assert topic.lease(client, 1)[0].ack()
    assert (topic.committed(), client.stats(*topic.address).lag) == ([0], 1)

    raise_limit(topic.admin, letters)
    until(lambda: topic.committed() == [3])
    assert offsets(client.dead_letters(*topic.address)) == [0]


def test_a_letter_holds_its_key_until_it_is_stored(topic, join):
    letters = f"{topic.name}.{topic.group}.dlq"
    topic.create(letters, max_message_bytes=1000)
    records = [("a", "x" * 5000), ("a", "next"), ("b", "other")]
    topic.produce({"key": key, "value": value} for key, value in records)
    client = join(topic, ordered=True)
    large, other = topic.lease(client, 2)
    with pytest.raises(ackline.TooLargeError):
        large.reject()
    assert other.ack()
    assert client.lease_topic(*topic.address) == []
    stats = client.stats(*topic.address)
    assert (stats.delayed, stats.ready, stats.lag) == (1, 1, 2)

    raise_limit(topic.admin, letters)
    assert offsets(topic.lease(client, 1)) == [1]
    assert topic.committed() == [1]


def test_only_a_record_that_is_too_large_by_itself_is_refused(new_topic, join):
    topic = new_topic(max_message_bytes=2000)
    client, values = join(topic), [f"{number:300}" for number in range(60)]
    items = [ackline.Outgoing(value, key="one") for value in values]
    items.insert(30, ackline.Outgoing("x" * 3000, key="one"))
    with pytest.raises(ackline.TooLargeError, match=r"those at \[30\] failed"):
        client.publish_batch(topic.name, items)
    assert [record.value().decode() for record in topic.read()] == values


def test_a_record_that_is_too_large_to_pass_on_fails_only_its_own_source(topic, new_topic, join):
    target = new_topic(max_message_bytes=2000)
    values = ["x" * 3000 if number == 150 else str(number) for number in range(200)]
    topic.produce({"value": value} for value in values)
    client = join(topic, max_attempts=1)
    pipeline = client.pipeline(*topic.address, exit_on_empty=True)
    assert pipeline.publish_to(target.name).join(TIMEOUT)
    assert [record.value().decode() for record in target.read()] == values[:150] + values[151:]
    assert offsets(client.dead_letters(*topic.address)) == [150]
