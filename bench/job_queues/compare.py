"""The rows beside job queues, and the turns that their contenders take."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import median

from common import Settings
from compare import count_for
from places import MATCHED_DURABILITY, ROOT, Place, fresh_place, server_of
from tables import Job, verdict

from job_queues import from_python
from job_queues.programs import new_redis, program

# From a contender's name, the work, a place and a number of messages.
Rate = Callable[[str, str, Place, int], float]


@dataclass(frozen=True)
class Row:
    store: str
    peer: str
    language: str
    work: str
    title: str
    goal: float
    seconds: float = 0.5


ROWS = (
    Row("postgres", "Graphile Worker", "Node", "handler", "handler", 10),
    Row("postgres", "Graphile Worker", "Node", "ordered", "ordered handler, 10 keys", 10),
    Row("postgres", "Graphile Worker", "Node", "dedup-one", "one publish with a dedup id", 1.2),
    # Long, because Awa's first claim and last acks, of up to 1,000 each, are off its clock.
    Row("postgres", "Awa", "Python", "handler", "handler", 5, 3),
    # Each run also handles what it has published, which takes Awa much longer.
    Row("postgres", "Awa", "Python", "publish-batch", "publish 100 at a time", 2, 0.2),
    Row("redis", "BullMQ", "Node", "handler", "handler", 25),
    Row("redis", "BullMQ", "Node", "publish-one", "one publish", 1),
    Row("redis", "BullMQ", "Node", "dedup-one", "one publish with a dedup id", 1),
    Row("redis", "ChasquiMQ", "Python", "handler", "async handler on Redis 8.8", 20),
)


def jobs(settings: Settings) -> Iterator[Job]:
    title = "Beside the job queues (messages a second)"
    header = ["Work", "From", "Ackline", "Peer", "Times as fast", "Goal"]
    for row in ROWS:
        if settings.wants("peers", "jobs", row.store, row.peer.lower(), row.work):
            yield Job(title, header, f"{row.peer}: {row.title}", partial(table_row, row, settings))


def table_row(row: Row, settings: Settings) -> list[str]:
    with (
        in_node() if row.language == "Node" else nullcontext(from_python.rate) as rate,
        server_for(row) as server,
    ):

        def once(name: str, count: int) -> float:
            with fresh_place(row.store, server) as place:
                return rate(name, row.work, place, count)

        counts = {
            name: count_for(partial(once, name), row.seconds, settings)
            for name in ("Ackline", row.peer)
        }
        rounds = [[once(*each) for each in counts.items()] for _ in range(settings.rounds)]
    rates = [f"{median(side):,.0f}" for side in zip(*rounds, strict=True)]
    ratio = median(own / theirs for own, theirs in rounds)
    return [row.language, *rates, f"{ratio:.2f}x", verdict(f"{row.goal}x", ratio >= row.goal)]


def server_for(row: Row) -> AbstractContextManager[str]:
    if row.peer == "Awa":
        return from_python.awa_database()
    return new_redis() if row.peer == "ChasquiMQ" else nullcontext(server_of(row.store))


@contextmanager
def in_node() -> Iterator[Rate]:
    """One process for all of a row's runs, so that its compiler has warmed up."""
    command = [program("node", (22, 18)), f"{ROOT}/bench/job_queues/from_node.mjs"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def rate(name: str, work: str, place: Place, count: int) -> float:
            assert node.stdout
            where = {"url": place.url, "server": place.server, "name": place.name}
            where["durability"] = MATCHED_DURABILITY[place.store]
            print(json.dumps([name, work, where, count]), file=node.stdin, flush=True)
            if not (answer := node.stdout.readline()):
                raise RuntimeError(f"{name} failed in Node")
            return float(answer)

        try:
            yield rate
        finally:
            node.kill()
