"""Kafka and SQS: a few tests of what is particular to Python. The parity suite has the rest."""

import asyncio
import uuid

import pytest
from support import DEADLINE, texts

import ackline
import ackline.aio


@pytest.fixture
def name():
    """Of a topic and its subscription. A broker is shared, so it is new for each test."""
    return f"py-{uuid.uuid4().hex}"


@pytest.fixture
def client(broker, name):
    with ackline.connect(broker) as client:
        client.create_topic(name)
        client.subscribe(name, name)
        yield client
        client.delete_topic(name)


def test_a_failure_is_retried_and_a_reject_is_a_dead_letter(client, name):
    client.publish_batch(name, ["good", "flaky", "bad"])
    handled, errors = [], []

    def handle(message):
        if message.text() == "bad":
            raise ackline.Reject("malformed")
        if (message.text(), message.attempt) == ("flaky", 1):
            raise KeyError("once")
        handled.append(message.text())

    options = {"backoff": 0, "exit_on_empty": True, "concurrency": 3}
    client.consume(name, name, handle, on_error=lambda e, _: errors.append(e), **options).run()
    assert sorted(handled) == ["flaky", "good"]
    assert KeyError in map(type, errors)
    (letter,) = client.dead_letters(name, name)
    assert (letter.text(), letter.reason) == ("bad", "malformed")


def test_a_pipeline_streams_a_generator_into_batches(client, name):
    client.publish_batch(name, range(5))
    written = []
    source = client.pipeline(name, name, exit_on_empty=True)
    digits = source.flat_map(lambda message: (message.json() * 10 + n for n in range(10)))
    assert digits.batch(size=7).sink(written.extend).run().acked == 5
    assert sorted(written) == list(range(50))


async def test_async_handlers_run_together_on_one_partition(client, broker, name):
    client.publish_batch(name, range(10))
    running, full = set(), asyncio.Event()

    async def handle(message):
        running.add(message.id)
        if len(running) == 10:
            full.set()
        await full.wait()

    async with await ackline.aio.connect(broker) as aio:
        await aio.subscribe(name, name)
        consumer = await aio.consume(name, name, handle, concurrency=10, exit_on_empty=True)
        assert await consumer.join(DEADLINE)
        assert (await consumer.stop()).acked == 10


async def test_a_cancelled_wait_strands_no_later_message(client, broker, name):
    async with await ackline.aio.connect(broker) as aio:
        await aio.subscribe(name, name)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(aio.lease_topic(name, name, visibility=3600, wait=3600), 0.3)
        await aio.publish(name, "a")
        assert texts(await aio.lease_topic(name, name, wait=DEADLINE)) == ["a"]


def test_a_process_that_never_closes_exits_with_its_acks_stored(client, broker, name, run):
    client.publish_batch(name, range(5))
    program = """
        import asyncio, sys, ackline.aio

        async def main(url, name):
            client = await ackline.aio.connect(url)
            await client.subscribe(name, name)
            held = []
            while len(held) < 5:
                held += await client.lease_topic(name, name, visibility=3600, wait=60)
            for message in held:
                ackline.Ack.of(message).done()

        asyncio.run(main(*sys.argv[1:]))
    """
    run(program, broker, name)
    assert client.stats(name, name).lag == 0
