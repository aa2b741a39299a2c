"""Order within a group, and the messages that one receive brings behind their group's head."""

import time

from sqs_support import keyed, texts, until
from strict_sqs import HIDE

import ackline


def test_a_nacked_head_holds_up_only_its_own_group(sqs, fifo):
    fifo.publish(*keyed("A1", "A2", "A3", "B1"))
    a1, b1 = sorted(fifo.lease(), key=ackline.Message.text)
    assert texts([a1, b1]) == ["A1", "B1"]
    assert len(sqs.receipts) == 4
    assert a1.nack()
    assert b1.ack()
    for expected in [("A1", 2), ("A2", 1), ("A3", 1)]:
        [message] = fifo.lease()
        assert (message.text(), message.attempt) == expected
        assert message.ack()
    assert fifo.stats().lag == 0


def test_followers_are_renewed_past_the_lease_that_brought_them(sqs, fifo):
    fifo.publish(*keyed("A1", "A2"))
    [head] = fifo.lease(visibility=3)
    assert head.extend(600)
    until(lambda: sqs.calls[HIDE] >= 2)
    time.sleep(max(0, min(r.received_at for r in sqs.receipts.values()) + 3.2 - time.time()))
    assert head.ack()
    [follower] = fifo.lease()
    assert (follower.text(), len(sqs.receipts)) == ("A2", 2)
    assert follower.ack()


def test_a_follower_has_all_its_attempts_after_its_head_expired_to_death(fifo):
    fifo.subscribe(max_attempts=2).publish(*keyed("A1", "A2"))
    runs = []

    def is_drained():
        for message in fifo.lease(visibility=1, wait=0.1):
            runs.append((message.text(), message.attempt))
            if message.text() == "A2":
                message.nack()
        return fifo.stats().lag == 0

    until(is_drained)
    assert runs == [("A1", 1), ("A1", 2), ("A2", 1), ("A2", 2)]
    assert sorted((d.text(), d.attempt) for d in fifo.dead_letters()) == [("A1", 2), ("A2", 2)]


def test_a_follower_that_other_clients_only_held_still_runs(sqs, fifo):
    fifo.subscribe(max_attempts=1).publish(*keyed("A1", "A2"))
    for is_last in [False, False, False, True]:
        with ackline.connect(sqs.url) as other:
            other.subscribe(fifo.name, "s", max_attempts=0)
            [head] = other.lease_topic(fifo.name, "s")
            assert head.ack() if is_last else head.release()
    [follower] = fifo.lease()
    assert (follower.text(), follower.attempt) == ("A2", 1)
    assert fifo.stats().dead == 0


def test_a_head_that_outlives_worker_after_worker_dies_in_the_end(fifo):
    fifo.subscribe(max_attempts=1).publish(*keyed("A1"))
    for _ in range(10):
        [message] = until(fifo.receive)
        handle = {"QueueUrl": fifo.url, "ReceiptHandle": message["ReceiptHandle"]}
        fifo.boto.change_message_visibility(**handle, VisibilityTimeout=0)
    assert fifo.lease() == []
    assert texts(fifo.dead_letters()) == ["A1"]


def test_closing_returns_the_followers_and_keeps_their_order(client, fifo):
    fifo.publish(*keyed("A1", "A2", "A3"))
    [head] = fifo.lease(visibility=600)
    assert head.ack()
    client.close()
    assert [message["Body"] for message in fifo.receive()] == ["A2", "A3"]


def test_a_failing_consumer_keeps_each_group_in_order(client, fifo):
    bodies = [f"{group}{number:02}" for number in range(15) for group in "ABC"]
    fifo.publish(*keyed(*bodies))
    done = []

    def handle(message):
        if message.attempt == 1 and message.text()[-1] in "37":
            raise RuntimeError("not yet")
        done.append(message.text())

    client.consume(fifo.name, "s", handle, concurrency=3, backoff=0.01, exit_on_empty=True).run()
    assert sorted(done, key=lambda body: body[0]) == sorted(bodies)


def test_a_repeated_dedup_id_stores_nothing_but_a_repeated_body_is_kept(client, make_queue):
    fifo = make_queue(".fifo", ContentBasedDeduplication="true")
    first = client.publish(fifo.name, "a", dedup_id="order 7 ✓")
    assert client.publish(fifo.name, "b", dedup_id="order 7 ✓") == first
    fifo.publish("a", "a")
    assert [message["Body"] for message in fifo.receive()] == ["a"] * 3
