"""The newer Node and Redis that some peers need."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import redis
from places import ROOT

START_SECONDS = 30


def program(name: str, least: tuple[int, int]) -> str:
    """The benchmark's own copy, or else the one on the path."""
    folders = os.pathsep.join([f"{ROOT}/bench/.programs/bin", *os.get_exec_path()])
    if path := shutil.which(name, path=folders):
        found = re.search(r"(\d+)\.(\d+)", subprocess.check_output([path, "--version"], text=True))
        if found and (int(found[1]), int(found[2])) >= least:
            return path
    wanted = f"{name} {least[0]}.{least[1]} or later"
    raise FileNotFoundError(f"this row needs {wanted}: put it, or micromamba, on the path")


@contextmanager
def new_redis() -> Iterator[str]:
    """A Redis 8.8 with the settings of the tests' server."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    url = f"redis://127.0.0.1:{port}"
    command = [program("redis-server", (8, 8)), "--bind", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory(dir=ROOT / "target") as folder,
        subprocess.Popen(
            [*command, "--dir", folder, "--appendonly", "yes", "--save", ""],
            stdout=subprocess.DEVNULL,
        ) as server,
    ):
        try:
            wait_for(url)
            yield url
        finally:
            server.kill()


def wait_for(url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with redis.Redis.from_url(url) as server:
        while True:
            try:
                server.ping()
                return
            except redis.ConnectionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
