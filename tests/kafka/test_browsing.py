"""Browsing across partitions, and the header that holds a tenant."""

import pytest


def pages(client, topic, **options):
    start = "latest" if options.get("newest_first") else "earliest"
    while start is not None:
        page = client.browse(topic.name, start=start, limit=7, **options)
        yield from page.messages
        start = page.next


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_hold_each_record_once_and_in_its_partitions_order(new_topic, join, newest_first):
    topic = new_topic(3)
    topic.fill(50)
    client = join(topic)
    numbers = [int(each.text()) for each in pages(client, topic, newest_first=newest_first)]
    assert sorted(numbers) == list(range(50))
    for partition in range(3):
        own = [number for number in numbers if number % 3 == partition]
        assert own == sorted(own, reverse=newest_first)


def test_a_search_looks_in_every_partition(new_topic, join):
    topic = new_topic(3)
    topic.fill(50)
    found = [int(each.text()) for each in pages(join(topic), topic, contains="7")]
    assert sorted(found) == [7, 17, 27, 37, 47]


def test_a_tenant_is_a_header_to_other_clients(topic, join):
    client = join(topic)
    client.publish(topic.name, "ours", tenant="acme", headers={"a": "b"})
    topic.produce([{"value": "theirs", "headers": [("ackline-tenant", b"globex")]}])
    assert topic.read()[0].headers() == [("a", b"b"), ("ackline-tenant", b"acme")]
    leased = [(each.tenant, each.headers) for each in topic.lease(client, 2)]
    assert leased == [("acme", {"a": "b"}), ("globex", {})]
