"""The most threads that a process has under many async calls, or with many idle consumers."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
from places import ROOT, fresh_place
from tables import verdict

GOAL = 64
# Each takes URL WORK COUNT, where the work is `calls` or `consumers`.
LANGUAGES = ("Python", "Node", "Java", "Rust")


def command(language: str, profile: str) -> list[str]:
    classpath = f"{ROOT}/sdks/java/target/ackline.jar:{ROOT}/target/bench-classes"
    return {
        "Python": [sys.executable, f"{ROOT}/bench/languages/crowd.py"],
        "Node": ["node", f"{ROOT}/bench/languages/crowd.mjs"],
        "Java": ["java", "-cp", classpath, "Crowd"],
        "Rust": [f"{ROOT}/target/{profile}/ackline-bench-crowd"],
    }[language]


def most_threads(program: list[str], store: str, work: str, count: int) -> list[str]:
    most = peak(program, store, work, count)
    return [f"{most:,}", verdict(str(GOAL), most <= GOAL)]


def peak(program: list[str], store: str, work: str, count: int) -> int:
    most = 0
    with (
        fresh_place(store) as place,
        psutil.Popen([*program, place.url, work, str(count)]) as child,
    ):
        try:
            # It may end between the two calls.
            with suppress(psutil.NoSuchProcess):
                while child.poll() is None:
                    most = max(most, child.num_threads())
                    time.sleep(0.002)
        except BaseException:
            child.kill()
            raise
        if status := child.wait():
            raise subprocess.CalledProcessError(status, program)
    return most
