"""A run under caps, rates and a schedule, and the checks that its history must pass."""

import itertools
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace

import ackline

from . import back_ends
from .crew import WORKERS
from .faults import LEASE, Faults

KINDS = {"sqlite": ("kill", "freeze")}
ON_SERVERS = ("kill", "freeze", "cut", "stall", "lost-replies", "crash")
STYLES = ("consume", "lease", "consume")
TENANTS = ("a", "b", "c", "d", "e")
TICK = 0.1


@dataclass(frozen=True)
class Limits:
    cap: int
    rate: ackline.Rate


# By tenant, and `None` for the whole subscription. Each is low enough to bind at times.
LIMITS = {None: Limits(7, ackline.Rate(60, burst=4)), "a": Limits(1, ackline.Rate(5))}
EACH = Limits(2, ackline.Rate(15, burst=2))


@dataclass(frozen=True)
class Held:
    """A lease, and a time through which it was surely live. Times are the wall clock's."""

    tenant: str
    begins: int
    ends: int


def read_leases(lines):
    leases = {}
    for kind, receipt, *rest in map(str.split, lines):
        if kind == "lease":
            leases[receipt] = Held(rest[0], int(rest[1]), int(rest[2]))
        else:
            leases[receipt] = replace(leases[receipt], ends=min(leases[receipt].ends, int(rest[0])))
    return list(leases.values())


def most_live(leases):
    live = [held for held in leases if held.ends > held.begins]
    changes = sorted([(held.begins, 1) for held in live] + [(held.ends, -1) for held in live])
    return max(itertools.accumulate(change for _, change in changes), default=0)


def largest_burst(leases, rate):
    """The smallest `burst` with which no span of time has too many leases."""
    per = round(rate.per.total_seconds() * 1e6)
    begins = sorted(held.begins for held in leases)
    ahead = [number * per - moment * rate.count for number, moment in enumerate(begins)]
    lowest = itertools.accumulate(ahead, min)
    return max((1 + (each - low) / per for each, low in zip(ahead, lowest, strict=True)), default=0)


def limit_problems(leases, limits, each):
    by_tenant = defaultdict(list, {None: leases})
    for held in leases:
        by_tenant[held.tenant].append(held)
    for tenant, own in by_tenant.items():
        allowed, name = limits.get(tenant, each), tenant or "the subscription"
        if (live := most_live(own)) > allowed.cap:
            yield f"{name} had {live} live leases, and its cap is {allowed.cap}"
        if (burst := largest_burst(own, allowed.rate)) > allowed.rate.burst:
            yield f"{name} had a burst of {burst:.2f}, and its rate allows {allowed.rate.burst}"


def schedule_problems(times, first, last):
    """`times` are those of the messages that were published. All are microseconds."""
    expected = Counter(range(first, last + 1, int(TICK * 1e6)))
    if repeated := Counter(times) - expected:
        yield f"{len(repeated)} due times were published twice, or were none"
    if missing := expected - Counter(times):
        yield f"{len(missing)} due times were not published"


def micros(moment):
    return round(moment.timestamp() * 1e6)


class Seat:
    """As much of a crew's seat as the faults need."""

    is_steady = False

    def __init__(self, run, index):
        self.run, self.index, self.name, self.lives = run, index, f"worker-{index}", 0
        self.link = run.back_end.links[index] if run.back_end.links else None
        self.start()

    def start(self):
        run, self.lives = self.run, self.lives + 1
        arguments = [run.back_end.url_for(self.index), run.folder / f"{self.name}.leases"]
        arguments += [STYLES[self.index], LEASE, f"{run.seed} {self.index} {self.lives}"]
        with (run.folder / f"{self.name}.log").open("a") as log:
            command = [sys.executable, WORKERS / "limited.py", *map(str, arguments)]
            self.process = subprocess.Popen(command, stderr=log)

    def kill(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.name} ended with status {self.process.returncode}")
        self.process.kill()
        self.process.wait()

    def replace(self):
        self.kill()
        self.start()


class LimitedRun:
    """Three workers for `seconds`, or until every kind of fault has hit."""

    def __init__(self, name, seconds, seed, folder):
        self.name, self.seconds, self.seed, self.folder = name, seconds, seed, folder
        self.figures = Counter()

    def problems(self):
        with back_ends.running(self.name, len(STYLES), self.folder) as self.back_end:
            with self.connect() as client:
                first_tick = self.set_up(client)
            with ExitStack() as cleanup:
                self.seats = [Seat(self, index) for index in range(len(STYLES))]
                for seat in self.seats:
                    cleanup.callback(seat.kill)
                self.torment()
            with self.connect() as client:
                return [*self.judge_leases(client), *self.judge_ticks(client, first_tick)]

    def connect(self):
        return ackline.connect(self.back_end.url, durability="strict", timeout=120)

    def set_up(self, client):
        whole, own = LIMITS[None], LIMITS["a"]
        limits = {"max_leased": whole.cap, "rate": whole.rate}
        limits |= {"tenant_max_leased": EACH.cap, "tenant_rate": EACH.rate}
        client.subscribe("jobs", "limited", fair=True, max_attempts=0, **limits)
        client.set_tenant("jobs", "limited", "a", max_leased=own.cap, rate=own.rate)
        # More than the rate can let through.
        for _ in range(int(self.seconds) // 50 + 5):
            items = [ackline.Outgoing("", tenant=tenant) for tenant in TENANTS * 1000]
            client.publish_batch("jobs", items)
        client.create_topic("ticks", retention=86_400)
        client.subscribe("ticks", "clock")
        client.schedule("ticks", "tick", "", every=TICK, missed="all")
        return micros(client.list_schedules("ticks")[0].next_at)

    def torment(self):
        faults = Faults(KINDS.get(self.name, ON_SERVERS), self, self.seed, lambda *_: None)
        ends_at = time.monotonic() + self.seconds

        def strike():
            while time.monotonic() < ends_at or not all(map(faults.hits.get, faults.kinds)):
                time.sleep(1.5)
                with faults.lock:
                    fault = faults.draw()
                faults.strike(*fault)

        with ThreadPoolExecutor(2) as strikers:
            for job in [strikers.submit(strike) for _ in range(2)]:
                job.result()
        self.figures["faults"] = faults.hits.total()

    def judge_leases(self, client):
        lines = [path.read_text().splitlines() for path in self.folder.glob("*.leases")]
        leases = read_leases(itertools.chain(*lines))
        self.figures.update({"leases": len(leases), "most live": most_live(leases)})
        yield from limit_problems(leases, LIMITS, EACH)
        if {held.tenant for held in leases} != set(TENANTS):
            yield "some tenant got no lease"
        # Every worker has just been killed, with whatever it held.
        mine, cap = [], LIMITS[None].cap
        while len(mine) < cap and (more := client.lease_topic("jobs", "limited", 99, 600, wait=60)):
            mine += more
        mine += client.lease_topic("jobs", "limited", wait=0.5)
        if len(mine) != cap:
            yield f"afterwards {len(mine)} leases were allowed, and the cap is {cap}"

    def judge_ticks(self, client, first):
        client.lease_topic("ticks", "clock", wait=1)
        times, start = [], "earliest"
        while start:
            page = client.browse("ticks", start=start, limit=5000)
            times += [micros(message.scheduled_at) for message in page.messages]
            start = page.next
        self.figures["due times"] = len(times)
        yield from schedule_problems(
            times, first, micros(client.list_schedules("ticks")[0].last_at)
        )
