"""Threads stay few, however many consumers and calls there are, and listings are held once."""

import textwrap

MOST_THREADS = 64

COUNTER = """
import asyncio, os, queue, sys, threading, time, ackline, ackline.aio

def threads():
    return len(os.listdir("/proc/self/task"))

peak = 0

def watch():
    global peak
    while True:
        peak = max(peak, threads())
        time.sleep(0.02)

threading.Thread(target=watch, daemon=True).start()
"""


def counting(program):
    return COUNTER + textwrap.dedent(program)


def test_a_thousand_idle_consumers_share_a_few_threads(run):
    program = """
        with ackline.connect("memory://") as client:
            seen = queue.SimpleQueue()
            for n in range(1000):
                client.subscribe(f"t{n}", "s")
                client.consume(f"t{n}", "s", seen.put, concurrency=2)
            for n in (0, 500, 999):
                client.publish(f"t{n}", n)
                assert seen.get(timeout=60).json() == n
        print(peak)
    """
    assert int(run(counting(program))) <= MOST_THREADS


def test_a_thousand_idle_asyncio_consumers_share_a_few_threads(run):
    program = """
        async def main():
            async with await ackline.aio.connect("memory://") as client:
                seen = asyncio.Queue()
                for n in range(1000):
                    await client.subscribe(f"t{n}", "s")
                    await client.consume(f"t{n}", "s", seen.put, concurrency=2)
                for n in (0, 500, 999):
                    await client.publish(f"t{n}", n)
                    assert (await seen.get()).json() == n

        asyncio.run(main())
        print(peak)
    """
    assert int(run(counting(program))) <= MOST_THREADS


def test_twenty_thousand_overlapping_calls_of_each_kind_share_a_few_threads(run, path):
    program = """
        CALLS = 20_000

        async def overlap(kind, calls):
            results = await asyncio.gather(*calls)
            assert len(results) == CALLS and all(results), kind
            print(kind, peak)

        async def main():
            async with await ackline.aio.connect(sys.argv[1], timeout=60) as client:
                await client.subscribe("t", "s")
                await overlap("stats", (client.stats("t", "s") for _ in range(CALLS)))
                await overlap("publish", (client.publish("t", n) for n in range(CALLS)))
                held = []
                while len(held) < CALLS:
                    held += await client.lease_topic("t", "s", 5000, 3600)
                await overlap("extend", (message.extend(3600) for message in held))
                await overlap("nack", (message.nack(delay=3600) for message in held))

                await client.subscribe("quiet", "s")
                wait = lambda: client.lease_topic("quiet", "s", 1, 3600, 3600)
                leases = [asyncio.create_task(wait()) for _ in range(CALLS)]
                await asyncio.sleep(0)
                await client.publish("quiet", "a")
                done, waiting = await asyncio.wait(leases, return_when=asyncio.FIRST_COMPLETED)
                assert [len(lease.result()) for lease in done] == [1]
            await asyncio.gather(*waiting, return_exceptions=True)
            print("lease", peak)

        asyncio.run(main())
    """
    peaks = dict(line.split() for line in run(counting(program), path).splitlines())
    assert len(peaks) == 5
    assert max(map(int, peaks.values())) <= MOST_THREADS, peaks


def test_a_listing_of_dead_letters_is_held_once(run, path):
    fill = """
        import sys, ackline
        with ackline.connect(sys.argv[1], durability="relaxed") as client:
            client.subscribe("t", "s")
            for _ in range(48):
                client.publish("t", bytes(4 << 20))
                client.lease_topic("t", "s")[0].reject()
    """
    listing = """
        import re, sys, ackline

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

        with ackline.connect(sys.argv[1]) as client:
            before, letters = peak(), client.dead_letters("t", "s")
            size = sum(len(letter.payload) for letter in letters)
            print(size, peak() - before)
    """
    run(fill, path)
    size, growth = map(int, run(listing, path).split())
    assert size == 48 * (4 << 20)
    assert growth < 1.6 * size
