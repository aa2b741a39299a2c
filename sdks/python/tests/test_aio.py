"""What is particular to asyncio: cancellation, and the lives of event loops."""

import asyncio
import gc
import os
import random
import time
from datetime import timedelta

import pytest
from support import DEADLINE, eventually, texts, until

import ackline
import ackline.aio


async def test_settling_methods_are_coroutines(client, url):
    async with await ackline.aio.connect(url) as aio:
        await aio.publish_batch("t", ["a", "b", "c", "d"])
        first, second, third, fourth = await aio.lease_topic("t", "s", visibility=60)
        assert isinstance(first, ackline.aio.Message)
        assert not isinstance(first, ackline.Message)
        granted = first.deadline
        assert await first.extend(timedelta(hours=1))
        assert first.deadline > granted + timedelta(minutes=58)
        settling = [first.ack(), second.nack(delay=600), third.reject(), fourth.release()]
        assert await asyncio.gather(*map(asyncio.create_task, settling)) == [True] * 4
        stats = await aio.stats("t", "s")
        assert (stats.ready, stats.leased, stats.delayed, stats.dead) == (1, 0, 1, 1)
    with pytest.raises(ackline.ClosedError):
        await first.ack()


async def test_a_forgotten_await_warns_and_does_nothing(local, path):
    local.publish("t", "a")
    async with await ackline.aio.connect(path) as aio:
        (message,) = await aio.lease_topic("t", "s")
        with pytest.warns(RuntimeWarning, match="never awaited"):
            message.ack()
        assert await message.ack()


async def test_concurrent_publishes_keep_their_order(client, url):
    async with await ackline.aio.connect(url) as aio:
        ids = await asyncio.gather(*(aio.publish("t", n) for n in range(500)))
        messages = await aio.lease_topic("t", "s", 500)
    assert [(message.id, message.json()) for message in messages] == [
        (id, n) for n, id in enumerate(ids)
    ]


async def test_waiting_leases_hold_up_nothing(local, path):
    async with await ackline.aio.connect(path) as aio:
        leases = asyncio.gather(*(aio.lease_topic("t", "s", 1, 600, 3600) for _ in range(40)))
        await aio.publish_batch("t", range(40))
        assert sorted(message.json() for (message,) in await leases) == list(range(40))


async def test_errors_and_panics_are_raised_by_the_await():
    with pytest.raises(ackline.InvalidArgumentError):
        await ackline.aio.connect("unknown://scheme")
    async with await ackline.aio.connect("memory://") as aio:
        with pytest.raises(ackline.InternalError):
            await aio._call("panic")
        with pytest.raises(ackline.NotFoundError):
            await aio.lease_topic("t", "s")


async def test_a_cancelled_wait_takes_no_later_message(client, url):
    async with await ackline.aio.connect(url) as aio:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(aio.lease_topic("t", "s", visibility=3600, wait=3600), 0.1)
        await aio.publish("t", "a")
        (message,) = await aio.lease_topic("t", "s", wait=DEADLINE)
        assert message.attempt == 1


@pytest.mark.parametrize("turns", range(5))
async def test_cancelling_a_lease_that_has_already_claimed_gives_it_back(local, path, turns):
    """Each turn of the loop moves the result on: from the core's queue to a future to the task."""
    local.publish("t", "a")
    async with await ackline.aio.connect(path) as aio:
        lease = asyncio.create_task(aio.lease_topic("t", "s", visibility=3600))
        await asyncio.sleep(0)
        until(lambda: local.stats("t", "s").leased)
        for _ in range(turns):
            await asyncio.sleep(0)
        if lease.cancel():
            with pytest.raises(asyncio.CancelledError):
                await lease
        else:
            assert await lease.result()[0].release()
    (message,) = local.lease_topic("t", "s", wait=DEADLINE)
    assert message.attempt == 1


@pytest.mark.parametrize("turns", range(3))
async def test_a_lease_cancelled_just_before_close_is_given_back(client, url, turns):
    client.publish("t", "a")
    aio = await ackline.aio.connect(url)
    lease = asyncio.create_task(aio.lease_topic("t", "s", visibility=3600))
    await asyncio.sleep(0)
    until(lambda: client.stats("t", "s").leased)
    for _ in range(turns):
        await asyncio.sleep(0)
    assert lease.cancel()
    await aio.close()
    assert [message.attempt for message in client.lease_topic("t", "s")] == [1]


@pytest.mark.parametrize("ending", ["close", "exit"])
def test_neither_closing_nor_exiting_overtakes_an_ack(client, url, run, ending):
    client.publish_batch("t", range(200))
    program = """
        import asyncio, sys, ackline.aio

        async def main(url, ending):
            client = await ackline.aio.connect(url)
            for message in await client.lease_topic("t", "s", 200, visibility=3600):
                ack = ackline.Ack.of(message)
                ack.fail() if message.offset % 2 else ack.done()
            if ending == "close":
                await client.close()

        asyncio.run(main(*sys.argv[1:]))
    """
    run(program, url, ending)
    stats = client.stats("t", "s")
    assert (stats.leased, stats.lag) == (0, 100)


async def test_random_cancellations_lose_nothing(client, url):
    chance = random.Random(7)
    received = []
    async with await ackline.aio.connect(url) as aio:
        for n in range(100):
            lease = asyncio.create_task(aio.lease_topic("t", "s", visibility=3600, wait=3600))
            publish = asyncio.create_task(aio.publish("t", n))
            for _ in range(chance.choice([1, 2])):
                await asyncio.sleep(chance.choice([0, 0, 0.001, 0.003]))
                lease.cancel()
            await asyncio.wait([lease, publish])
            received += [] if lease.cancelled() else lease.result()
        while len(received) < 100:
            more = await aio.lease_topic("t", "s", visibility=3600, wait=DEADLINE)
            assert more, "a message was stranded"
            received += more
    assert sorted(message.json() for message in received) == list(range(100))
    assert {message.attempt for message in received} == {1}


async def test_a_cancelled_publish_still_happens(local, path):
    async with await ackline.aio.connect(path) as aio:
        publish = asyncio.create_task(aio.publish("t", "a"))
        await asyncio.sleep(0)
        publish.cancel()
        await eventually(lambda: local.stats("t", "s").ready)


def test_a_loop_that_ends_in_mid_lease_strands_nothing(local, path):
    aio = asyncio.run(ackline.aio.connect(path))
    local.publish("t", "a")

    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    lease = loop.create_task(aio.lease_topic("t", "s", visibility=3600))
    loop.call_soon(loop.stop)
    loop.run_forever()
    until(lambda: local.stats("t", "s").leased)
    loop.close()
    del lease
    gc.collect()

    assert texts(asyncio.run(aio.lease_topic("t", "s", wait=DEADLINE))) == ["a"]
    asyncio.run(aio.close())


def test_one_client_serves_many_loops_and_leaks_no_descriptor():
    aio = asyncio.run(ackline.aio.connect("memory://"))
    asyncio.run(aio.subscribe("t", "s"))
    before = len(os.listdir("/proc/self/fd"))
    for n in range(50):
        asyncio.run(aio.publish("t", n))
    assert asyncio.run(aio.stats("t", "s")).ready == 50
    until(lambda: len(os.listdir("/proc/self/fd")) <= before)


async def test_a_failure_to_deliver_one_result_loses_no_other(local, path, monkeypatch):
    class Broken(asyncio.Future):
        def set_result(self, result):
            raise MemoryError

    loop, uncaught = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: uncaught.append(type(context["exception"])))
    async with await ackline.aio.connect(path) as aio:
        broken = [Broken()]
        monkeypatch.setattr(loop, "create_future", lambda: (broken or [asyncio.Future()]).pop())
        unlucky, *others = (asyncio.create_task(aio.publish("t", n)) for n in range(20))
        await asyncio.sleep(0)
        # The loop is kept from running until all the results wait in one batch.
        until(lambda: local.stats("t", "s").ready == 20)
        time.sleep(0.1)
        _, lost = await asyncio.wait(others, timeout=DEADLINE)
        unlucky.cancel()
    assert (lost, uncaught) == (set(), [MemoryError])
