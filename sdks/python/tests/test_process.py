"""Native code inside a Python process: threads, signals, forks, files and exit."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import DEADLINE, texts, until

import ackline
import ackline.aio

OUTSIDE_READER = """
import sqlite3, subprocess, sys

def read_from_outside():
    # A last reader that sees no locks deletes the write-ahead log when it closes.
    reader = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); " \\
        "c.execute('select * from sqlite_master').fetchall(); c.close()"
    subprocess.run([sys.executable, "-c", reader, sys.argv[1]], check=True)
"""


def stored(path):
    with ackline.connect(path) as client:
        client.subscribe("t", "audit")
        return texts(client.lease_topic("t", "audit"))


@pytest.mark.parametrize(
    "touch",
    [
        "c = sqlite3.connect(path); c.execute('select * from sqlite_master').fetchall(); c.close()",
        "[open(path + suffix, 'rb').close() for suffix in ('', '-wal', '-shm')]",
        "shutil.copy(path, path + '.backup')",
    ],
    ids=["sqlite3", "open", "copy"],
)
def test_publishes_survive_the_host_touching_the_file(run, path, touch):
    program = f"""
import os, shutil, ackline
path = sys.argv[1]
client = ackline.connect(path)
client.publish("t", "0")
{touch}
read_from_outside()
for n in range(1, 11):
    client.publish("t", str(n))
os._exit(0)
"""
    run(OUTSIDE_READER + program, path)
    assert stored(path) == [str(n) for n in range(11)]


def test_a_childs_publishes_survive_its_parent_closing(run, path):
    program = """
import os, ackline
client = ackline.connect(sys.argv[1])
client.publish("t", "0")
(opened, say_opened), (closed, say_closed) = os.pipe(), os.pipe()
if os.fork() == 0:
    client.publish("t", "1")
    os.write(say_opened, b".")
    os.read(closed, 1)
    for n in range(2, 11):
        client.publish("t", str(n))
    os._exit(0)
os.close(say_opened)
os.read(opened, 1)
client.close()
read_from_outside()
os.write(say_closed, b".")
assert os.wait()[1] == 0
"""
    run(OUTSIDE_READER + program, path)
    assert stored(path) == [str(n) for n in range(11)]


def test_both_sides_of_a_fork_go_on_and_the_parent_keeps_its_leases(run, client, url):
    program = """
        import os, sys, ackline
        client = ackline.connect(sys.argv[1])
        client.publish("t", "held")
        (held,) = client.lease_topic("t", "s", visibility=600)
        if os.fork() == 0:
            client.publish("t", "child")
            client.close()
            sys.exit()
        assert os.wait()[1] == 0
        client.publish("t", "parent")
        print(*(message.text() for message in client.lease_topic("t", "s")), held.ack())
    """
    assert run(program, url) == "child parent True\n"


def test_forking_while_other_threads_are_in_calls(run, client, url):
    program = """
        import os, sys, threading, ackline
        client = ackline.connect(sys.argv[1])
        client.subscribe("quiet", "s")
        done = threading.Event()
        def publish():
            while not done.is_set():
                client.publish("noise", "x")
        def wait():
            client.lease_topic("quiet", "s", wait=600)
        threading.Thread(target=wait, daemon=True).start()
        publisher = threading.Thread(target=publish)
        publisher.start()
        for n in range(10):
            if os.fork() == 0:
                client.publish("t", str(n))
                client.close()
                os._exit(0)
            assert os.wait()[1] == 0
        done.set()
        publisher.join()
    """
    run(program, url)
    assert texts(client.lease_topic("t", "s")) == [str(n) for n in range(10)]


def test_an_asyncio_client_works_on_both_sides_of_a_fork(run, client, url):
    program = """
        import asyncio, os, sys, ackline
        client = asyncio.run(ackline.aio.connect(sys.argv[1]))
        asyncio.run(client.publish("t", "before"))
        if os.fork() == 0:
            asyncio.run(client.publish("t", "child"))
            sys.exit()
        assert os.wait()[1] == 0
        asyncio.run(client.publish("t", "parent"))
    """
    run(program, url)
    assert texts(client.lease_topic("t", "s")) == ["before", "child", "parent"]


def test_ctrl_c_ends_a_waiting_lease(spawn, client, url):
    program = """
        import sys, ackline
        client = ackline.connect(sys.argv[1])
        try:
            print("waiting")
            client.lease_topic("t", "s", wait=3600)
        except KeyboardInterrupt:
            client.publish("t", "still usable")
    """
    process = spawn(program, url)
    assert process.stdout.readline() == "waiting\n"
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(DEADLINE) == 0
    assert texts(client.lease_topic("t", "s")) == ["still usable"]


def test_signal_handlers_run_during_a_wait_and_may_use_the_client(run, local, path):
    program = """
        import signal, sys, ackline
        client = ackline.connect(sys.argv[1])

        def lease_with_alarm(action):
            signal.signal(signal.SIGALRM, lambda *_: action())
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            return client.lease_topic("t", "s", wait=3600)

        print(lease_with_alarm(lambda: client.publish("t", "woken"))[0].text())
        try:
            print(lease_with_alarm(client.close))
        except ackline.ClosedError:
            print([])
    """
    assert run(program, path) == "woken\n[]\n"


def test_an_interrupted_lease_strands_nothing(run, local, path):
    program = """
        import signal, sys, ackline
        client = ackline.connect(sys.argv[1])
        def interrupt(*_):
            client.publish("t", "raced")
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            client.lease_topic("t", "s", visibility=3600, wait=3600)
        except KeyboardInterrupt:
            client.close()
    """
    run(program, path)
    assert [message.attempt for message in local.lease_topic("t", "s")] == [1]


def test_threads_share_a_client(client):
    def work(number):
        client.publish_batch("t", [f"{number}-{n}" for n in range(50)])
        seen = []
        while messages := client.lease_topic("t", "s", limit=7, visibility=600):
            assert all(message.ack() for message in messages)
            seen += texts(messages)
        return seen

    with ThreadPoolExecutor(8) as pool:
        seen = [text for batch in pool.map(work, range(8)) for text in batch]
    assert sorted(seen) == sorted(f"{number}-{n}" for number in range(8) for n in range(50))


def test_a_waiting_lease_lets_other_threads_run(local):
    publisher = threading.Timer(0.1, local.publish, ["t", "a"])
    publisher.start()
    assert texts(local.lease_topic("t", "s", wait=3600)) == ["a"]
    publisher.join()


def test_the_interpreter_exits_cleanly_with_calls_pending(spawn, client, url):
    program = """
        import asyncio, logging, sys, threading, time, ackline
        # Redis may warn about its durability. Nothing else may be printed.
        logging.disable(logging.WARNING)
        client = ackline.connect(sys.argv[1])

        def publish_for_ever():
            while True:
                client.publish("noise", {"a": 1})

        async def wait_for_ever():
            other = await ackline.aio.connect(sys.argv[1])
            await other.lease_topic("t", "s", wait=3600)

        for work in (
            publish_for_ever,
            lambda: client.lease_topic("t", "s", wait=3600),
            lambda: asyncio.run(wait_for_ever()),
        ):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
    """
    process = spawn(program, url)
    assert (process.communicate(timeout=DEADLINE), process.returncode) == (("", ""), 0)


def bytes_written_by_this_thread():
    with open("/proc/thread-self/io") as counters:
        return int(dict(line.split(": ") for line in counters)["wchar"])


@pytest.mark.parametrize("last", ["client", "message"])
@pytest.mark.parametrize("flavour", ["blocking", "asyncio"])
async def test_dropping_the_last_reference_closes_on_another_thread(path, flavour, last):
    """Closing copies SQLite's write-ahead log into the file, which shows which thread closed."""

    async def result(value):
        return await value if flavour == "asyncio" else value

    client = await result((ackline.aio if flavour == "asyncio" else ackline).connect(path))
    await result(client.subscribe("t", "s"))
    await result(client.publish("t", bytes(500_000)))
    references = {"client": client, "message": await result(client.lease_topic("t", "s"))}
    del client
    references = {last: references[last]}
    # This lets the core's threads finish with the calls, so that the last reference is ours.
    await asyncio.sleep(0.1)
    assert os.path.getsize(path) < 500_000

    before = bytes_written_by_this_thread()
    references.clear()
    assert bytes_written_by_this_thread() - before < 1000
    until(lambda: os.path.getsize(path) > 500_000)


@pytest.mark.parametrize("ending", ["del client", "pass"], ids=["dropped", "kept"])
def test_a_client_that_is_never_closed_is_closed_before_exit(run, path, ending):
    program = f"""
        import sys, ackline
        client = ackline.connect(sys.argv[1])
        client.publish("t", bytes(4_000_000))
        {ending}
    """
    run(program, path)
    assert not os.path.exists(f"{path}-wal")
