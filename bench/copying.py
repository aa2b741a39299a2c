"""How long `ackline copy` takes, and its memory."""

import re
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from common import Settings, random_payloads
from places import ROOT, TITLES, fresh_place
from queues import GROUP, TOPIC
from tables import Job

import ackline

MESSAGES, AT_ONCE = 1_000_000, 1000
# Each store is read once and written once.
PAIRS = (("sqlite", "postgres"), ("postgres", "redis"), ("redis", "sqlite"))


def peak_kibibytes(process: subprocess.Popen[bytes]) -> int:
    """Watches until it ends. Its `ru_maxrss` would start from this process's."""
    peak = 0
    while process.poll() is None:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = int(found[1]) if found else peak
        time.sleep(0.01)
    return peak


def copy(settings: Settings, origin: str, destination: str) -> list[str]:
    count, payloads = settings.scaled(MESSAGES, AT_ONCE) // AT_ONCE, random_payloads(AT_ONCE)
    with fresh_place(origin) as source, fresh_place(destination) as target:
        with ackline.connect(source.url, durability="relaxed") as client:
            client.subscribe(TOPIC, GROUP)
            for _ in range(count):
                client.publish_batch(TOPIC, payloads)
        program, log = ROOT / "target" / settings.profile / "ackline", target.folder / "copy.log"
        command = [program, "--url", source.url, "copy", "--to", target.url]
        began = time.monotonic()
        with log.open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            peak = peak_kibibytes(process)
        finally:
            process.kill()
        seconds = time.monotonic() - began
        if process.returncode != 0:
            raise RuntimeError(f"the copy failed:\n{log.read_text()[-2000:]}")
        with ackline.connect(target.url) as client:
            if (lag := client.stats(TOPIC, GROUP).lag) != count * AT_ONCE:
                raise RuntimeError(f"the copy has {lag} of {count * AT_ONCE} messages")
    return [f"{seconds:.1f}", f"{peak / 1024:.0f}"]


def jobs(settings: Settings) -> Iterator[Job]:
    title = "`ackline copy` of 1,000,000 messages"
    header = ["Stores", "Seconds", "Peak memory (MiB)"]
    for origin, destination in PAIRS:
        if settings.wants("transactions", "copy", f"{origin}-{destination}"):
            label = f"{TITLES[origin]} to {TITLES[destination]}"
            yield Job(title, header, label, partial(copy, settings, origin, destination))
