"""Batches that partly fail, receipts, deadlines and long polls."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqs_support import TIMEOUT, texts, until
from strict_sqs import DELETE, HIDE, LASTING, PASSING, RECEIVE, SEND, TWELVE_HOURS

import ackline


def test_a_send_retries_a_passing_failure_and_names_a_lasting_one(sqs, queue):
    sqs.faults[SEND, "b"], sqs.faults[SEND, "c"] = [PASSING], [LASTING]
    with pytest.raises(ackline.InvalidArgumentError, match=r"those at \[2\] failed"):
        queue.publish("a", "b", "c", "d")
    assert sorted(message["Body"] for message in queue.receive()) == ["a", "b", "d"]
    assert sqs.calls[SEND] == 2


@pytest.mark.parametrize("action, call", [(DELETE, "ack_messages"), (HIDE, "nack_messages")])
def test_settling_retries_a_passing_failure_and_names_a_lasting_one(
    sqs, client, queue, caplog, action, call
):
    queue.publish("a", "b", "c", "d")
    messages = sorted(queue.lease_exactly(4), key=ackline.Message.text)
    sqs.faults[action, "b"], sqs.faults[action, "c"] = [PASSING], [LASTING]
    assert getattr(client, call)(messages) == [True, True, False, True]
    assert "Not this one" in caplog.text
    assert queue.stats().leased == 1
    assert getattr(client, call)(messages) == [False, False, True, False]


def test_an_extend_retries_a_passing_failure_and_raises_a_lasting_one(sqs, queue):
    queue.publish("a")
    [message] = queue.lease_exactly(1)
    sqs.faults[HIDE, "a"] = [PASSING, LASTING]
    with pytest.raises(ackline.InvalidArgumentError, match="Not this one"):
        message.extend(100)
    assert message.extend(100)


def test_one_refused_renewal_leaves_the_rest_of_its_batch_renewed(sqs, client, queue):
    queue.publish("a", "b", "c")
    with client.messages(queue.name, "s", visibility=6) as stream:
        held = [next(stream) for _ in range(3)]
        sqs.faults[HIDE, "b"], sqs.faults[HIDE, "c"] = [PASSING], [LASTING]
        until(lambda: any(message.lease_lost for message in held))
        assert [message.text() for message in held if message.lease_lost] == ["c"]
        assert sqs.faults[HIDE, "b"] == []
        client.ack_messages(held)


def test_both_receipts_of_a_message_that_came_twice_can_share_a_batch(client, queue):
    queue.publish("a")
    [first] = queue.lease_exactly(1, visibility=1)
    [second] = queue.lease_exactly(1)
    assert (second.id, second.attempt) == (first.id, 2)
    assert client.ack_messages([first, second, second]) == [False, True, False]
    assert queue.stats().lag == 0


def test_a_message_that_comes_twice_in_one_receive_is_leased_once(sqs, either):
    sqs.tamper = lambda messages: messages * 2
    either.publish(ackline.Outgoing("a", key="k"))
    [message] = either.lease(wait=TIMEOUT)
    assert message.ack()
    assert either.lease() == []


def test_an_expired_receipt_leaves_the_next_holder_alone(sqs, queue):
    queue.publish("a")
    [stale] = queue.lease_exactly(1, visibility=1)
    until(lambda: queue.receive(VisibilityTimeout=600))
    hides = sqs.calls[HIDE]
    assert [stale.nack(), stale.release(), stale.extend(1), stale.reject()] == [False] * 4
    assert sqs.calls[HIDE] == hides
    assert (queue.stats().leased, queue.stats().dead) == (1, 0)


def test_a_receipt_that_sqs_refuses_gives_false(fifo):
    fifo.publish("a")
    [stale] = fifo.lease_exactly(1, visibility=1)
    until(lambda: fifo.stats().ready)
    assert not stale.ack()
    assert texts(fifo.lease_exactly(1)) == ["a"]


def test_receipts_end_with_their_queue(boto, client, queue):
    queue.publish("a", "b")
    first, second = queue.lease_exactly(2)
    boto.delete_queue(QueueUrl=queue.url)
    assert [first.ack(), second.nack()] == [False, False]


def test_closing_during_a_long_poll_strands_no_message(sqs, client, queue):
    polling, published = threading.Event(), threading.Event()
    sqs.before[RECEIVE] = lambda request: (polling.set(), published.wait(TIMEOUT))
    with ThreadPoolExecutor() as pool:
        lease = pool.submit(queue.lease, wait=TIMEOUT, visibility=600)
        assert polling.wait(TIMEOUT)
        queue.send("late")
        closing = pool.submit(client.close)
        assert isinstance(lease.exception(TIMEOUT), ackline.ClosedError)
        published.set()
        closing.result(TIMEOUT)
    [message] = queue.receive()
    assert message["Attributes"]["ApproximateReceiveCount"] == "2"


def test_a_lease_whose_wait_ends_during_a_poll_takes_what_that_brings(sqs, queue):
    def delay_the_second(request):
        if sqs.calls[RECEIVE] == 2:
            time.sleep(1)
            queue.send("late")

    sqs.before[RECEIVE] = delay_the_second
    [message] = until(lambda: queue.lease(wait=0.6) or sqs.calls[RECEIVE] >= 2)
    assert message.attempt == 1


def test_a_lease_does_not_make_do_with_the_smaller_poll_of_another(sqs, queue):
    polling, both_wait = threading.Event(), threading.Event()
    sqs.before[RECEIVE] = lambda request: (polling.set(), both_wait.wait(TIMEOUT))
    for text in "abcde":
        queue.send(text)
    with ThreadPoolExecutor() as pool:
        small = pool.submit(queue.lease, limit=1)
        assert polling.wait(TIMEOUT)
        threading.Timer(0.5, both_wait.set).start()
        messages = queue.lease(limit=10) + small.result(TIMEOUT)
    assert sorted(message.text() for message in messages) == list("abcde")


def test_no_lease_passes_twelve_hours_and_the_real_deadline_is_reported(sqs, queue):
    queue.publish("a")
    [message] = queue.lease_exactly(1, visibility=2 * TWELVE_HOURS)
    [receipt] = sqs.receipts.values()
    for _ in range(2):
        assert 0 < receipt.received_at + TWELVE_HOURS - message.deadline.timestamp() < 60
        assert message.deadline.timestamp() == pytest.approx(receipt.hidden_until, abs=5)
        assert message.extend(TWELVE_HOURS)
    assert message.nack(delay=2 * TWELVE_HOURS)


def test_the_deadline_counts_from_each_messages_own_receive(sqs, queue):
    queue.publish(*map(str, range(20)))
    sqs.before[RECEIVE] = lambda request: time.sleep(1 if sqs.calls[RECEIVE] == 2 else 0)
    messages = queue.lease(limit=20, visibility=600)
    hidden_until = {receipt.body: receipt.hidden_until for receipt in sqs.receipts.values()}
    assert len(messages) == 20
    assert all(m.deadline.timestamp() <= hidden_until[m.text()] for m in messages)


def test_a_slow_renewal_does_not_undo_a_nack(sqs, queue):
    queue.publish("a")
    [message] = queue.lease_exactly(1)
    renewing = threading.Event()

    def delay_the_renewal(request):
        if request["Entries"][0]["VisibilityTimeout"] == 600:
            renewing.set()
            time.sleep(0.5)

    sqs.before[HIDE] = delay_the_renewal
    with ThreadPoolExecutor() as pool:
        renewal = pool.submit(message.extend, 600)
        assert renewing.wait(TIMEOUT)
        assert message.nack(delay=1)
        assert renewal.result()
    assert queue.lease_exactly(1)[0].attempt == 2


def test_receives_that_come_back_partly_filled_go_on_to_fill_the_limit(sqs, queue):
    queue.publish(*map(str, range(30)))
    sqs.before[RECEIVE] = lambda request: request.update(MaxNumberOfMessages=6)
    assert len(queue.lease(visibility=600)) == 30


@pytest.mark.parametrize("concurrency, seconds", [(1, 0), (8, 0.02)])
def test_a_consumed_message_costs_at_most_a_quarter_of_a_call(
    sqs, client, queue, concurrency, seconds
):
    count, seen = 1000, []
    queue.publish(*map(str, range(count)))
    sqs.calls.clear()

    def handle(message):
        time.sleep(seconds)
        seen.append(int(message.text()))

    client.consume(queue.name, "s", handle, concurrency=concurrency, exit_on_empty=True).run()
    print(f"{sqs.calls.total() / count} calls per message: {dict(sqs.calls)}")
    assert sorted(seen) == list(range(count))
    assert sqs.calls.total() / count <= 0.25
