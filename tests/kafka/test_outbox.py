"""Forwarding from an application's outbox to Kafka."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest
from kafka_support import TIMEOUT, shared_broker, until

import ackline


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", timeout=TIMEOUT)) as connection:
        yield connection


@pytest.fixture
def app(tmp_path):
    outbox = partial(sqlite3.connect, tmp_path / "shop.db", timeout=TIMEOUT)
    with ackline.connect(f"kafka://{shared_broker()}", outbox=outbox) as client:
        yield client


def values(topic, name=None):
    return [record.value().decode() for record in topic.read(name)]


def test_a_message_keeps_its_id_which_is_not_among_its_headers(app, db, topic):
    app.subscribe(*topic.address)
    with db:
        id = app.publish(topic.name, "a", key="k", headers={"own": "header"}, tx=db)
    [message] = topic.lease(app, 1)
    assert (message.id, message.key, message.headers) == (id, "k", {"own": "header"})


def test_a_record_that_the_broker_refuses_is_set_aside_and_the_others_go_on(app, db, new_topic):
    topic = new_topic(max_message_bytes=1000)
    items = [ackline.Outgoing(text, key="k") for text in ("before", "x" * 5000, "after")]
    with db:
        _, large, _ = app.publish_batch(topic.name, items, tx=db)
    until(lambda: app.outbox_stats().depth == 0)
    assert values(topic) == ["before", "after"]
    stats = app.outbox_stats()
    assert (stats.set_aside, len(stats.reasons)) == (1, 1)
    assert stats.reasons[0].startswith(f"{large} for {topic.name}: ")
    assert db.execute("SELECT first_id FROM ackline_set_aside").fetchall() == [(large,)]


def test_a_missing_topic_waits_and_holds_up_no_other(app, db, topic):
    missing = f"{topic.name}-later"
    with db:
        app.publish(missing, "waited", tx=db)
        app.publish(topic.name, "passed", tx=db)
    until(lambda: app.outbox_stats().depth == 1)
    assert (values(topic), app.outbox_stats().set_aside) == (["passed"], 0)
    topic.create(missing)
    until(lambda: app.outbox_stats().depth == 0)
    assert values(topic, missing) == ["waited"]
