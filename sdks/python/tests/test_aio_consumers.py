"""Consumers and pipelines on an event loop."""

import asyncio
import contextlib
import itertools

import pytest
from support import DEADLINE, eventually, texts

import ackline
import ackline.aio


async def test_handlers_run_together_up_to_the_concurrency(client, url):
    client.publish_batch("t", range(50))
    running, peak, full = set(), 0, asyncio.Event()

    async def handle(message):
        nonlocal peak
        running.add(message.id)
        peak = max(peak, len(running))
        if len(running) == 10:
            full.set()
        await full.wait()
        running.remove(message.id)

    async with await ackline.aio.connect(url) as aio:
        consumer = await aio.consume("t", "s", handle, concurrency=10, exit_on_empty=True)
        assert (await consumer.run()).acked == 50
    assert peak == 10


async def test_work_that_never_runs_dry_shares_the_loop(local, path):
    local.publish("t", "a")
    seen = []
    async with await ackline.aio.connect(path) as aio:
        endless = aio.pipeline("t", "s").flat_map(lambda message: itertools.count())
        consumer = await endless.sink(seen.append)
        await eventually(lambda: len(seen) > 5000)
        assert (await consumer.stop(0)).acked == 0


async def test_a_cancellation_inside_a_handler_is_only_a_failure(local, path):
    local.publish("t", "a")
    reported = []

    async def handle(message):
        if message.attempt == 1:
            other = asyncio.create_task(asyncio.sleep(3600))
            other.cancel()
            await other

    async def on_error(error, message):
        reported.append(type(error))

    async with await ackline.aio.connect(path) as aio:
        options = {"backoff": 0.01, "exit_on_empty": True, "on_error": on_error}
        assert (await (await aio.consume("t", "s", handle, **options)).run()).acked == 1
    assert reported == [asyncio.CancelledError]


async def test_a_handler_that_outlasts_stop_is_cancelled(local, path):
    local.publish("t", "a")
    events = []

    async def handle(message):
        events.append("started")
        try:
            await asyncio.sleep(3600)
        finally:
            events.append("cancelled")

    async with await ackline.aio.connect(path) as aio:
        consumer = await aio.consume("t", "s", handle)
        await eventually(lambda: events)
        assert await consumer.stop(0.1) == ackline.StopReport(acked=0, released=0, unconfirmed=1)
        await eventually(lambda: events == ["started", "cancelled"])


async def test_a_handler_can_stop_its_own_consumer(local, path):
    async with await ackline.aio.connect(path) as aio:
        consumer = await aio.consume("t", "s", lambda message: consumer.stop(3600))
        await aio.publish("t", "a")
        assert await consumer.join(DEADLINE)
        assert (await consumer.stop()).acked == 1


async def test_closing_the_client_lets_handlers_finish(local, path):
    local.publish("t", "a")
    started = asyncio.Event()

    async def handle(message):
        started.set()
        await asyncio.sleep(0.1)
        await aio.publish("t", "reply")

    async with await ackline.aio.connect(path) as aio:
        await aio.consume("t", "s", handle)
        await started.wait()
    assert texts(local.lease_topic("t", "s")) == ["reply"]
    assert local.stats("t", "s").committed_offset == 1


def test_a_loop_that_shuts_down_stores_acks_and_fails_no_message(local, path, caplog):
    local.publish_batch("t", range(1000))

    async def main():
        stuck = asyncio.Event()

        async def handle(message):
            if message.offset == 500:
                stuck.set()
                await asyncio.sleep(3600)

        aio = await ackline.aio.connect(path)
        await aio.consume("t", "s", handle, visibility=3600)
        await stuck.wait()

    asyncio.run(main())
    stats = local.stats("t", "s")
    assert (stats.committed_offset, stats.leased, stats.ready, stats.delayed) == (500, 1, 499, 0)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_cancelled_next_loses_no_message(client, url):
    seen = []
    async with await ackline.aio.connect(url) as aio:
        async with contextlib.aclosing(aio.messages("t", "s", visibility=3600)) as messages:
            for n in range(30):
                waiting = asyncio.ensure_future(anext(messages))
                await aio.publish("t", n)
                await asyncio.sleep(n % 3 / 1000)
                waiting.cancel()
                await asyncio.wait([waiting])
                message = await anext(messages) if waiting.cancelled() else waiting.result()
                seen.append((message.json(), message.attempt))
                assert await message.ack()
        assert [message async for message in messages] == []
    assert seen == [(n, 1) for n in range(30)]


async def test_the_iterator_raises_what_ended_it():
    async with await ackline.aio.connect("memory://") as aio:
        with pytest.raises(ackline.NotFoundError):
            await anext(aio.messages("t", "misspelt"))


async def test_stages_may_be_async_or_plain(client, url):
    client.publish_batch("t", [10, 20])
    written = []

    async def pages(message):
        for first in range(0, message.json(), 5):
            await asyncio.sleep(0)
            yield range(first, first + 5)

    async def rows(page):
        return list(page)

    async def is_even(row):
        return row % 2 == 0

    async def write(batch):
        written.extend(batch)

    async with await ackline.aio.connect(url) as aio:
        pipeline = aio.pipeline("t", "s", exit_on_empty=True).flat_map(pages).flat_map(rows)
        consumer = await pipeline.filter(is_even).map(str).batch(size=4).sink(write)
        assert (await consumer.run()).acked == 2
    assert written == [str(n) for n in (*range(0, 10, 2), *range(0, 20, 2))]
