"""Forwarding from an application's outbox to SQS."""

import sqlite3
from contextlib import closing

import pytest
from sqs_support import TIMEOUT, keyed, texts, until
from strict_sqs import LASTING, PASSING, SEND

import ackline


@pytest.fixture
def shop(tmp_path):
    return lambda: sqlite3.connect(tmp_path / "shop.db", timeout=TIMEOUT)


@pytest.fixture
def client(sqs, shop):
    with ackline.connect(sqs.url, outbox=shop) as client:
        yield client


@pytest.fixture
def commit(client, shop):
    def commit(name, *items):
        with closing(shop()) as db, db:
            return client.publish_batch(name, items, tx=db)

    return commit


def test_a_message_keeps_its_id_which_is_not_among_its_headers(either, commit):
    [id] = commit(either.name, ackline.Outgoing("a", key="k", headers={"own": "header"}))
    [message] = either.lease_exactly(1)
    assert (message.id, message.key, message.headers) == (id, "k", {"own": "header"})


def test_a_message_that_sqs_refuses_is_set_aside_and_the_others_go_on(sqs, client, either, commit):
    refusal = {**LASTING, "Message": "Message must be shorter than 1024 bytes."}
    sqs.faults[SEND, "a" * 5000] = [refusal] * 10
    _, large, _ = commit(either.name, *keyed("a1", "a" * 5000, "a3"))
    until(lambda: client.outbox_stats().depth == 0)
    stats = client.outbox_stats()
    assert (stats.set_aside, len(stats.reasons)) == (1, 1)
    assert stats.reasons[0].startswith(f"{large} for {either.name}: ")
    assert "must be shorter" in stats.reasons[0]
    assert sorted(each["Body"] for each in either.receive()) == ["a1", "a3"]


def test_a_missing_queue_waits_and_holds_up_no_other(client, queue, make_queue, commit):
    commit(f"{queue.name}-later", "waited")
    commit(queue.name, "passed")
    assert texts(queue.lease_exactly(1)) == ["passed"]
    until(lambda: client.outbox_stats().depth == 1)
    assert texts(make_queue("-later").subscribe().lease_exactly(1)) == ["waited"]
    assert client.outbox_stats().set_aside == 0


def test_a_fifo_queue_keeps_each_keys_order_though_a_send_fails(sqs, client, fifo, commit):
    sent = [f"{key}{number}" for number in range(15) for key in "ab"]
    sqs.faults[SEND, "a2"] = [PASSING] * 2
    commit(fifo.name, *keyed(*sent[:20]))
    for body in sent[20:]:
        commit(fifo.name, *keyed(body))
    until(lambda: client.outbox_stats().depth == 0)
    assert sqs.faults[SEND, "a2"] == []
    seen = []
    assert client.consume(fifo.name, "s", seen.append, exit_on_empty=True).join(TIMEOUT)
    for key, expected in [("a", sent[::2]), ("b", sent[1::2])]:
        assert [message.text() for message in seen if message.key == key] == expected
