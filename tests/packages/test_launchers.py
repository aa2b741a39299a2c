"""The command behaves under Python and Node as it does by itself."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import ackline

ROOT = Path(__file__).resolve().parents[2]
LAUNCHERS = {
    "python": [sys.executable, "-m", "ackline"],
    "node": ["node", ROOT / "sdks/node/lib/command.js"],
}


@pytest.fixture
def client(tmp_path):
    with ackline.connect(str(tmp_path / "q.db")) as client:
        client.subscribe("t", "s")
        yield client


@pytest.fixture(params=LAUNCHERS)
def start(request, client, tmp_path):
    started = []

    def start(*words):
        process = subprocess.Popen(
            [*LAUNCHERS[request.param], *words],
            cwd=tmp_path,
            env={**os.environ, "ACKLINE_URL": "q.db"},
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            # A test run in the background would pass on an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


def finish(process, given=b""):
    output, errors = process.communicate(given)
    return process.returncode, output, errors


def payloads(client):
    return [message.payload for message in client.lease_topic("t", "s")]


def test_the_hosts_own_options_reach_the_command(start):
    assert finish(start("--version")) == (0, f"ackline {ackline.__version__}\n".encode(), b"")
    assert b"Usage: ackline" in finish(start("--help"))[1]


@pytest.mark.parametrize(("words", "code"), [(["nonsense"], 2), (["peek", "t", "absent"], 3)])
def test_the_exit_code_is_passed_on(start, words, code):
    found, output, errors = finish(start(*words))
    assert (found, output) == (code, b"")
    assert words[-1].encode() in errors


def test_a_file_name_need_not_be_utf8(start, client, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).write_text("teapot\n")
    assert finish(start("publish", "t", b"caf\xe9"))[0] == 0
    assert payloads(client) == [b"teapot"]


def test_more_than_a_pipe_holds_goes_in_and_comes_out(start):
    lines = b"".join(b"%04d%s\n" % (number, b"x" * 1000) for number in range(300))
    assert finish(start("publish", "t"), lines)[0] == 0
    assert finish(start("consume", "t", "s", "--exit-on-empty"))[:2] == (0, lines)


def test_a_child_gets_its_arguments_and_the_output(start, client):
    client.publish("t", "teapot")
    child = ["sh", "-c", 'cat; printf "[%s]" "$@"; echo said >&2', "sh", "", "a b", "茶", "--help"]
    code, output, errors = finish(start("consume", "t", "s", "--exit-on-empty", "--", *child))
    assert (code, output.decode()) == (0, "teapot[][a b][茶][--help]")
    assert b"said" in errors


def test_a_reader_that_leaves_ends_it_quietly(start, client):
    client.publish("t", "teapot")
    process = start("consume", "t", "s")
    assert process.stdout.readline() == b"teapot\n"
    process.stdout.close()
    assert process.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_running_message_finish(start, client, tmp_path, number):
    client.publish("t", "teapot")
    os.mkfifo(tmp_path / "gate")
    process = start("consume", "t", "s", "--", "cat", "gate")
    with open(tmp_path / "gate", "w") as gate:
        process.send_signal(number)
        gate.write("finished")
    code, output, errors = finish(process)
    assert (code, output) == (0, b"finished"), errors
    assert client.stats("t", "s").lag == 0


def test_ctrl_c_ends_a_wait_for_input(start, client):
    process = start("publish", "t")
    process.stdin.write(b"teapot\n")
    process.stdin.flush()
    assert client.lease_topic("t", "s", wait=60)
    process.send_signal(signal.SIGINT)
    assert process.wait() in (130, -signal.SIGINT)
    assert b"Traceback" not in process.stderr.read()
