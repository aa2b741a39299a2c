"""How Python's values become rates, times, filters and scheduled payloads, and come back."""

import dataclasses
import math
import pickle
from datetime import date, datetime, timedelta, timezone
from types import MappingProxyType

import pytest
from support import DEADLINE, texts

import ackline
from ackline import InvalidArgumentError, Outgoing, Rate


def test_a_rate_equals_the_one_that_is_reported(local):
    rate = Rate(600, per=60, burst=5)
    local.subscribe("t", "s", rate=rate, tenant_rate=Rate(50))
    (info,) = local.list_subscriptions("t")
    assert (info.rate, info.tenant_rate) == (rate, Rate(50, timedelta(seconds=1), 1))
    assert {rate, info.rate, pickle.loads(pickle.dumps(rate))} == {rate}
    assert dataclasses.replace(rate, count=1) == Rate(1, timedelta(minutes=1), 5)


def test_released_reports_are_built_and_hashed_as_before(local):
    info = ackline.SubscriptionInfo(name="s", max_attempts=10, ordered=False, paused=False)
    assert set(local.list_subscriptions("t")) == {info}


def test_where_takes_any_mapping_of_texts_or_sequences(local):
    where = MappingProxyType({"type": ("a.*", "b"), "region": "eu"})
    local.subscribe("t", "some", where=where)
    assert local.list_subscriptions("t")[1].where == {"type": ["a.*", "b"], "region": ["eu"]}


def test_at_takes_a_time_in_any_zone_and_of_any_age(local):
    due = datetime.now(timezone(timedelta(hours=-7))) + timedelta(days=7)
    local.publish("t", "later", at=due)
    local.publish_batch("t", [Outgoing("past", at=datetime(1900, 1, 1, tzinfo=timezone.utc))])
    later, past = local.peek("t", "s")
    assert abs(later.due_at - due) < timedelta(minutes=10)
    assert (later.state, past.state) == ("delayed", "ready")


@pytest.mark.parametrize(
    ("call", "error", "saying"),
    [
        (lambda c: c.publish("t", "a", at=datetime(2100, 1, 1)), InvalidArgumentError, "zone"),
        (lambda c: c.publish("t", "a", at=date(2100, 1, 1)), TypeError, "at must be a datetime"),
        (lambda c: c.publish("t", "a", priority=1.5), InvalidArgumentError, "whole number"),
        (lambda c: c.publish("t", "a", tenant=7), TypeError, "tenant must be str"),
        (lambda c: c.subscribe("t", "s", rate=50), TypeError, "rate must be an ackline.Rate"),
        (lambda c: c.subscribe("t", "s", rate=Rate(math.inf)), InvalidArgumentError, "count"),
        (lambda c: Rate(1, per=math.nan), InvalidArgumentError, "per must be"),
        (lambda c: Rate(1, per=1e15), InvalidArgumentError, "per"),
        (lambda c: c.subscribe("t", "x", where={1: "a"}), TypeError, "where must be"),
        (lambda c: c.browse("t", where={"a": 1}), InvalidArgumentError, "pattern"),
        (lambda c: c.schedule("t", "n", "a", every=1, missed="x"), InvalidArgumentError, "once"),
        (lambda c: c.schedule("t", "n", object(), every=1), TypeError, "JSON"),
    ],
)
def test_a_bad_value_is_named(local, call, error, saying):
    with pytest.raises(error, match=saying):
        call(local)
    assert local.stats("t", "s").lag == 0


def test_a_scheduled_payload_converts_as_a_published_one_does(local):
    local.schedule("t", "tick", {"é": 1}, every=timedelta(milliseconds=100))
    (message,) = local.lease_topic("t", "s", limit=1, wait=DEADLINE)
    assert message.json() == {"é": 1}
    assert message.scheduled_at.tzinfo == timezone.utc
    assert message.scheduled_at <= local.list_schedules("t")[0].last_at


def test_found_messages_stand_for_their_ids_and_cannot_be_settled(local):
    local.publish_batch("t", [Outgoing("a", delay=600), "b", "c"])
    delayed, skipped, _ = local.peek("t", "s")
    found = local.get_message("t", local.browse("t", newest_first=True).messages[0])
    assert repr(found).startswith(f"<FoundMessage id='{found.id}'")
    with pytest.raises(InvalidArgumentError):
        local.ack_message(found)
    assert local.retry_now("t", "s", delayed)
    assert local.skip("t", "s", skipped)
    assert local.cancel("t", found)
    assert texts(local.lease_topic("t", "s")) == ["a"]
