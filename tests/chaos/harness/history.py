"""Reads what the workers and the harness recorded. ../README.md gives the format."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(slots=True)
class Worker:
    name: str
    language: str
    durability: str


@dataclass(slots=True)
class Call:
    """A publish, a settling call, or both at once. Its outcome is unknown without `results`."""

    worker: Worker
    start: int
    end: int | None = None
    results: str | None = None
    verb: str | None = None
    topic: str | None = None
    names: tuple[int, ...] = ()
    tries: int = 1


@dataclass(slots=True)
class Lease:
    """What one lease call brought, or one message in a consumer's handler."""

    worker: Worker
    subscription: str
    got: int
    # A consumer does not tell when it asked, only when it held the lease to be live.
    asked: int | None = None
    live_at: int | None = None
    is_live_on_arrival: bool = False


@dataclass(slots=True)
class Delivery:
    lease: Lease
    checksum: int
    attempt: int
    # Each is a call, and this message's place in it.
    extend: tuple[Call, int] | None = None
    settle: tuple[Call, int] | None = None


@dataclass(slots=True)
class Published:
    call: Call
    checksum: int
    key: str


@dataclass(slots=True)
class Fault:
    kind: str
    start: int
    end: int
    has_hit: bool


@dataclass
class History:
    published: dict[int, Published] = field(default_factory=dict)
    publishes: list[Call] = field(default_factory=list)
    # These three are by subscription. Deliveries and letters are then by name.
    deliveries: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    letters: dict = field(default_factory=lambda: defaultdict(dict))
    lags: dict[str, int] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    errors: list[tuple[Worker, str, str]] = field(default_factory=list)

    @classmethod
    def load(cls, folder):
        history = cls()
        for path in sorted(folder.glob("*.history")):
            with path.open(encoding="utf-8", errors="replace") as lines:
                history.add(path.stem, lines)
        return history

    def add(self, name, lines):
        recorder = Recorder(self, name)
        # A kill can cut the last line short. If that was an intent, its call was never made.
        for line in lines:
            if line.endswith("\n"):
                event, *words = line.split()
                getattr(recorder, f"on_{event}")(*words)


class Recorder:
    """Adds the events of one process to a history."""

    def __init__(self, history, name):
        self.history, self.name = history, name
        self.worker, self.calls, self.leases = None, {}, {}

    def on_worker(self, language, durability):
        self.worker = Worker(self.name, language, durability)

    def on_publish(self, number, at, topic, tries, *entries):
        call = self.calls[number] = Call(self.worker, int(at), topic=topic, tries=int(tries))
        fields = [entry.split(":") for entry in entries]
        call.names = tuple(int(name) for name, _, _ in fields)
        for name, (_, checksum, key) in zip(call.names, fields, strict=True):
            self.history.published[name] = Published(call, int(checksum), key)
        self.history.publishes.append(call)

    def on_lease(self, number, at, subscription, asked, *entries):
        lease = Lease(self.worker, subscription, int(at), asked=int(asked))
        self.leases[number] = dict(self.deliver(lease, entry) for entry in entries)

    def on_handle(self, number, at, subscription, is_live, verb, entry):
        lease = Lease(self.worker, subscription, int(at))
        if is_live == "1":
            lease.live_at, lease.is_live_on_arrival = lease.got, True
        name, delivery = self.deliver(lease, entry)
        if verb == "hold":
            self.leases[number] = {name: delivery}
        else:
            delivery.settle = Call(self.worker, lease.got, verb=verb), 0

    def deliver(self, lease, entry):
        name, checksum, attempt = entry.split(":")
        delivery = Delivery(lease, int(checksum), int(attempt))
        self.history.deliveries[lease.subscription][int(name)].append(delivery)
        return name, delivery

    def on_live(self, number, at):
        [delivery] = self.leases[number].values()
        delivery.lease.live_at = int(at)

    def on_settle(self, number, at, lease, verb, *names):
        call = self.calls.setdefault(number, Call(self.worker, int(at)))
        call.verb = verb
        for place, name in enumerate(names):
            # An ack that also publishes has one result for all.
            part = call, 0 if call.topic else place
            setattr(self.leases[lease][name], "extend" if verb == "extend" else "settle", part)

    def on_done(self, number, at, results):
        call = self.calls.pop(number)
        call.end, call.results = int(at), results

    def on_fail(self, _number, _at, code, *text):
        self.history.errors.append((self.worker, code, " ".join(text)))

    def on_fault(self, kind, start, end, has_hit, *_target):
        self.history.faults.append(Fault(kind, int(start), int(end), has_hit == "1"))

    def on_dead(self, subscription, entry):
        name, checksum, attempt = map(int, entry.split(":"))
        self.history.letters[subscription][name] = checksum, attempt

    def on_lag(self, subscription, lag):
        self.history.lags[subscription] = int(lag)
