"""What ends a wait. The periodic recheck is off (see support.py), so only a wake-up can."""

import asyncio
import contextlib
import queue
import threading
from concurrent.futures import Future

import pytest
from support import texts

import ackline
import ackline.aio

# Long enough for a call to have found nothing and begun to wait.
PAUSE = 0.1
HOUR = 3600
# Shorter than the 20 s after which a consumer begins a new lease by itself.
DEADLINE = 10


def in_background(function, *arguments, **options):
    """Runs it on a daemon thread, so that a wait that never ends fails only its own test."""
    result = Future()

    def run():
        try:
            result.set_result(function(*arguments, **options))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


@pytest.mark.parametrize("action", ["publish", "nack", "release"])
async def test_a_message_becoming_ready_ends_the_wait(local, path, action):
    local.publish_batch("t", ["a", "b"])
    held = local.lease_topic("t", "s", visibility=HOUR)
    async with await ackline.aio.connect(path) as aio:
        leases = [
            asyncio.wrap_future(in_background(local.lease_topic, "t", "s", 1, HOUR, HOUR)),
            asyncio.create_task(aio.lease_topic("t", "s", 1, HOUR, HOUR)),
        ]
        assert not (await asyncio.wait(leases, timeout=PAUSE))[0]
        for message in held:
            local.publish("t", message.text()) if action == "publish" else getattr(
                message, action
            )()
        first, second = await asyncio.wait_for(asyncio.gather(*leases), DEADLINE)
    assert sorted(texts(first + second)) == ["a", "b"]


async def test_closing_the_client_ends_the_wait(local, path):
    aio = await ackline.aio.connect(path)
    leases = [
        asyncio.wrap_future(in_background(local.lease_topic, "t", "s", wait=HOUR)),
        asyncio.create_task(aio.lease_topic("t", "s", wait=HOUR)),
    ]
    assert not (await asyncio.wait(leases, timeout=PAUSE))[0]
    local.close()
    await aio.close()
    for lease in leases:
        with pytest.raises(ackline.ClosedError):
            await asyncio.wait_for(lease, DEADLINE)


async def test_cancelling_a_lease_ends_the_wait(local, path, monkeypatch):
    # A cancelled task stops waiting for the core after this long, which would hide a lost wake-up.
    monkeypatch.setattr("ackline.aio._loop._GIVE_BACK_SECONDS", HOUR)
    async with await ackline.aio.connect(path) as aio:
        lease = asyncio.create_task(aio.lease_topic("t", "s", wait=HOUR))
        await asyncio.sleep(PAUSE)
        lease.cancel()
        await asyncio.wait([lease], timeout=DEADLINE)
        assert lease.cancelled()


def test_a_publish_wakes_an_idle_consumer(local, monkeypatch):
    # The threads also look for work by themselves after this long.
    monkeypatch.setattr("ackline._consumer._WORKER_SLICE", HOUR)
    monkeypatch.setattr("ackline._threads._RELAY_SECONDS", HOUR)
    monkeypatch.setattr("ackline._threads._dispatcher", None)
    seen = queue.SimpleQueue()
    with local.consume("t", "s", seen.put):
        # The first message needs a new thread, and the second finds it waiting.
        for text in "ab":
            with pytest.raises(queue.Empty):
                seen.get(timeout=PAUSE)
            local.publish("t", text)
            assert seen.get(timeout=DEADLINE).text() == text


async def test_a_publish_wakes_idle_iterators_and_asyncio_consumers(local, path, monkeypatch):
    monkeypatch.setattr("ackline._consumer._CALLER_SLICE", HOUR)
    for subscription in ("iterator", "consumer"):
        local.subscribe("t", subscription)
    seen = asyncio.Queue()
    async with await ackline.aio.connect(path) as aio:
        await aio.consume("t", "consumer", seen.put)
        with contextlib.closing(local.messages("t", "s")) as messages:
            waits = [
                asyncio.wrap_future(in_background(next, messages)),
                asyncio.ensure_future(anext(aio.messages("t", "iterator"))),
                asyncio.create_task(seen.get()),
            ]
            assert not (await asyncio.wait(waits, timeout=PAUSE))[0]
            local.publish("t", "a")
            assert texts(await asyncio.wait_for(asyncio.gather(*waits), DEADLINE)) == ["a"] * 3
