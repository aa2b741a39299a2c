"""Runs the built command, through pipes or on an emulated terminal."""

import fcntl
import json
import os
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

import pyte

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "target" / os.environ.get("ACKLINE_PROFILE", "debug") / "ackline"
TIMEOUT = 90
HOSTILE = "a\x1b[31m\x9b\u202eb"
HOSTILE_ESCAPED = r"a\u{1b}[31m\u{9b}\u{202e}b"
BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


def server_url(scheme):
    file = ROOT / ".servers" / "urls"
    for url in file.read_text().split() if file.exists() else []:
        if url.startswith(scheme):
            return url
    raise AssertionError(f"no {scheme} server: run `make servers` at the repository's root")


def eventually(look):
    deadline = time.monotonic() + TIMEOUT
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def timeless(text):
    text = re.sub(r"\b\d+[smh](\d+[sm])?\b", "TIME", re.sub(r"[0-9a-f]{32}", "ID", text))
    text = re.sub(r"Worker: \S+:\d+", "Worker: HOLDER", text)
    return [line.split() for line in text.splitlines()]


class Cli:
    """The command in one folder. `words` are split at spaces, and `more` are passed as they are."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self.environment = {
            "PATH": f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}",
            "TERM": "xterm-256color",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
        }

    def start(self, words, *more, **streams):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        command = [BINARY, *words.split(), *more]
        process = subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams)
        self.started.append(process)
        return process

    def __call__(self, words, *more, stdin=b"", code=0, **streams):
        process = self.start(words, *more, **streams)
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        stdout, stderr = process.communicate(stdin, timeout=TIMEOUT)
        assert process.returncode == code, stderr
        return subprocess.CompletedProcess(words, code, stdout, stderr.decode())

    def json(self, words, *more, **options):
        lines = self(f"--json {words}", *more, **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def error(self, words, *more, code, **options):
        result = self(f"--json {words}", *more, code=code, **options)
        return json.loads(result.stderr.splitlines()[-1])

    def stats(self, address="t s"):
        [stats] = self.json(f"stats {address}")
        return stats

    def payloads(self):
        return [message["payload"] for message in self.json("peek t s -n 10000")]

    def shell(self, script):
        return subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=TIMEOUT,
            check=True,
            text=True,
        ).stdout

    def follow(self, page):
        """Runs a page's examples in order. Each must print what the page shows."""
        blocks = BLOCK.findall(page)
        assert blocks
        for script, shown in blocks:
            printed = self.shell(script)
            assert not shown or timeless(printed) == timeless(shown), f"{script}\n{printed}"

    def wait_for_file(self, name):
        path = self.folder / name
        return eventually(lambda: path.exists() and path.read_text())

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


class Terminal:
    """The command on a terminal of its own, and what a person would see there."""

    def __init__(self, cli, words, *more, columns=100, rows=24):
        self.ours, self.theirs = os.openpty()
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.resize(columns, rows)
        self.modes = termios.tcgetattr(self.theirs)
        self.process = cli.start(
            words,
            *more,
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def lines(self):
        while select.select([self.ours], [], [], 0)[0]:
            data = os.read(self.ours, 65536)
            self.received += data
            self.stream.feed(data)
        return [line.rstrip() for line in self.screen.display]

    def see(self, text):
        try:
            eventually(lambda: text in "\n".join(self.lines()))
        except AssertionError:
            raise AssertionError(f"no {text!r} in:\n" + "\n".join(self.lines())) from None

    def exit_code(self):
        eventually(lambda: self.lines() and self.process.poll() is not None)
        self.lines()
        return self.process.returncode

    def has_its_modes_back(self):
        return termios.tcgetattr(self.theirs) == self.modes
