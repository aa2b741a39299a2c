"""What is kept and logged of a handler's exception, and `RetryLater`, which is no failure."""

import logging
import math
import pickle
import re
import sys
import traceback
from datetime import timedelta

import pytest
from support import DEADLINE, until

import ackline


def caused(message):
    try:
        {}["price"]
    except KeyError as error:
        raise ackline.Reject("no price") from error


def while_handling(message):
    try:
        message.json()
    except ValueError:
        raise RuntimeError  # noqa: B904


def in_a_circle(message):
    first, second = ValueError("first"), ValueError("second")
    first.__cause__, second.__cause__ = second, first
    raise first


def for_ever(message):
    for_ever(message)


def bad_source(message):
    compile("1 +", "rule", "eval")


def grouped(message):
    error = ValueError("inner")
    error.add_note("a note")
    raise ExceptionGroup("both", [error, KeyError(1)])  # noqa: F821


def noted(message):
    error = ValueError("bad")
    error.add_note("in row 7")
    raise error


def without_markers(trace):
    return re.sub(r"^[ |]*[~^]+\n", "", trace, flags=re.MULTILINE)


HANDLERS = [caused, while_handling, in_a_circle, for_ever, bad_source]


@pytest.mark.parametrize("handler", HANDLERS + [grouped, noted] * (sys.version_info >= (3, 11)))
def test_the_detail_is_what_python_prints_and_the_worker(local, handler, caplog):
    caplog.set_level(logging.CRITICAL, "ackline")
    local.subscribe("t", "s", max_attempts=1)
    local.publish("t", "a")
    printed = []

    def on_error(error, _):
        printed.append("".join(traceback.format_exception(error)))

    assert local.consume("t", "s", handler, on_error=on_error, exit_on_empty=True).join(DEADLINE)
    trace, _ = local.dead_letters("t", "s")[0].detail.split("Worker: ")
    assert without_markers(trace) == without_markers(printed[0])


def test_an_error_that_cannot_be_printed_still_leaves_its_frames(local):
    class Unprintable(ackline.Reject):
        def __str__(self):
            raise ValueError

    def stumble(message):
        raise Unprintable

    local.publish("t", "a")
    assert local.consume("t", "s", stumble, exit_on_empty=True).join(DEADLINE)
    assert "in stumble" in local.dead_letters("t", "s")[0].detail


@pytest.mark.parametrize(("batch_size", "ending"), [(None, ""), (2, " and 1 more")])
def test_the_log_line_leads_to_the_message(local, batch_size, ending, caplog):
    first, _ = local.publish_batch("t", [ackline.Outgoing("a", key="k\nforged"), "b"])
    with local.consume("t", "s", lambda _: 1 / 0, batch_size=batch_size, backoff=600):
        until(lambda: caplog.records)
    assert caplog.messages[0].endswith(rf"on message {first} (key 'k\nforged', attempt 1){ending}")


def test_retry_later_from_a_generator_is_not_logged(local, caplog):
    def rows(message):
        yield 1
        raise ackline.RetryLater(timedelta(hours=1), scope="subscription")

    local.publish("t", "a")
    with local.pipeline("t", "s").flat_map(rows).sink(lambda row: None):
        until(lambda: local.stats("t", "s").delayed == 1)
    (waiting,) = local.peek("t", "s")
    assert (waiting.attempt, waiting.reason) == (0, None)
    assert waiting.due_at - waiting.published_at >= timedelta(hours=1)
    assert not caplog.records


@pytest.mark.parametrize("arguments", [(-1,), (math.nan,), (1, "planet"), (1, None)])
def test_a_bad_retry_later_is_refused_where_it_is_made(arguments):
    with pytest.raises(ackline.InvalidArgumentError):
        ackline.RetryLater(*arguments)


def test_retry_later_crosses_processes():
    copy = pickle.loads(pickle.dumps(ackline.RetryLater(5, scope="tenant")))
    assert (type(copy), copy.delay, copy.scope) == (ackline.RetryLater, 5, "tenant")


def test_a_retry_later_without_a_delay_fails_the_message_and_not_the_worker(local):
    class Forgetful(ackline.RetryLater):
        def __init__(self):
            pass

    def handle(message):
        raise Forgetful

    local.subscribe("t", "s", max_attempts=1)
    local.publish("t", "a")
    assert local.consume("t", "s", handle, exit_on_empty=True).join(DEADLINE)
    assert len(local.dead_letters("t", "s")) == 1
