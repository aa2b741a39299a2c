"""A run in which orders and invoices are written in the application's own transactions."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import SimpleNamespace

import ackline

from . import back_ends, databases, limits
from .crew import JAR, JVM, LANGUAGES, WORKERS, common_settings
from .faults import Faults
from .ledger import EVENTS, Ledger, read_events, shortfalls
from .trial import TIMEOUT

ROLES = ("application", "forwarder", "worker")
SEATS = (*ROLES, "worker")
# Each life of the application numbers its orders from another multiple of this.
ORDERS_IN_A_LIFE = 1_000_000


@dataclass(frozen=True)
class Route:
    # With none, the application's tables are in the back end's database.
    database: str | None
    back_end: str
    # Of each role.
    languages: tuple[str, str, str]


ROUTES = {
    "postgres-native": Route(None, "postgres", ("python", "java", "node")),
    "sqlite-to-redis": Route("sqlite", "redis", ("node", "python", "java")),
    "postgres-to-kafka": Route("postgres", "kafka", ("java", "node", "python")),
    "mariadb-to-sqs": Route("mariadb", "sqs", ("python", "java", "node")),
}


class LongFreezes(Faults):
    # So that a forwarder can wake to find that another has taken over.
    longest_freeze = 3.5


class Seat(limits.Seat):
    def start(self):
        run, self.lives, self.role = self.run, self.lives + 1, SEATS[self.index]
        self.name = f"{self.role}-{self.index}-{self.lives}"
        self.history = run.folder / f"{self.name}.events"
        self.history.touch()
        settings = {
            "ROLE": self.role,
            "URL": run.back_end.url_for(self.index),
            "DATABASE": run.database.url,
            "JDBC": run.database.jdbc_url,
            "OUTBOX": int(bool(run.route.database) or self.role == "forwarder"),
            "NODE_DRIVERS": databases.NODE_DRIVERS,
            "HISTORY": self.history,
            "FIRST": self.lives * ORDERS_IN_A_LIFE,
            "SEED": random.Random(f"{run.seed} {self.name}").randrange(1, 2**31 - 1),
        }
        command = run.commands[run.route.languages[ROLES.index(self.role)]]
        with (run.folder / f"{self.name}.log").open("w") as log:
            environment = os.environ | common_settings(settings)
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def await_ready(self):
        gives_up_at = time.monotonic() + TIMEOUT
        while "ready" not in self.history.read_text().split():
            if self.process.poll() is not None or time.monotonic() > gives_up_at:
                raise RuntimeError(f"{self.name} did not start")
            time.sleep(0.05)


class ShopRun:
    """It goes on for `seconds`, and then until enough of everything has happened."""

    def __init__(self, name, seconds, seed, folder):
        self.route, self.seconds, self.seed, self.folder = ROUTES[name], seconds, seed, folder
        self.figures, self.faults = Counter(), {}
        classes = f"{JAR}:{folder}:{databases.JAVA_DRIVERS}/*"
        java = ["java", *JVM, f"-Dorg.sqlite.tmpdir={folder}", "-XX:-UsePerfData", "-cp", classes]
        commands = (
            [sys.executable, "-Xfaulthandler", WORKERS / "shop.py"],
            ["node", WORKERS / "shop.mjs"],
        )
        self.commands = dict(zip(LANGUAGES, [*commands, [*java, "ChaosShop"]], strict=True))

    def problems(self):
        databases.install_drivers()
        javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-cp", JAR, "-d", self.folder]
        subprocess.run([*javac, WORKERS / "ChaosShop.java"], check=True)
        with ExitStack() as stack:
            self.set_up(stack)
            self.seats = []
            # The forwarder comes first, so that it begins as the one that does the work.
            for index in (1, 2, 3, 0):
                self.seats.append(Seat(self, index))
                stack.callback(self.dismiss, self.seats[-1])
                if index == 1:
                    self.seats[0].await_ready()
            self.torment()
            self.seats.pop().kill()
            ledger = self.drain()
            for seat in self.seats:
                seat.kill()
        self.figures = self.tally() | Counter(
            orders=len(ledger.orders), invoices=len(ledger.invoices)
        )
        return [*ledger.problems(), *shortfalls(self.figures, self.least())]

    @staticmethod
    def dismiss(seat):
        seat.process.kill()
        seat.process.wait()

    def set_up(self, stack):
        route, folder = self.route, self.folder
        self.back_end = stack.enter_context(back_ends.running(route.back_end, len(SEATS), folder))
        self.database = databases.Database(self.back_end.url)
        if route.database:
            self.database = stack.enter_context(databases.running(route.database, folder / "shop"))
        self.database.column("CREATE TABLE orders (id BIGINT PRIMARY KEY)")
        # Nothing here is unique, so that a repeat shows.
        self.database.column("CREATE TABLE invoices (order_id BIGINT)")
        with self.connect() as client:
            client.create_topic("orders")
            client.subscribe("orders", "billing", max_attempts=0)

    def connect(self):
        """It has no outbox, and so leaves the forwarding to those that met the faults."""
        return ackline.connect(self.back_end.url, timeout=TIMEOUT)

    def events(self):
        histories = [path.read_text() for path in self.folder.glob("*.events")]
        # A last line may be still being written.
        return read_events(line for text in histories for line in text.split("\n")[:-1])

    def tally(self):
        figures = Counter({kind: len(orders) for kind, orders in self.events().items()})
        for target, faults in self.faults.items():
            for kind in faults.kinds:
                figures[f"{target} {kind}"] = faults.hits[kind]
                figures["back end faults" if target == "back end" else kind] += faults.hits[kind]
        return figures

    def least(self):
        each = max(1, int(self.seconds / 30))
        struck = [f"{name} {kind}" for name, faults in self.faults.items() for kind in faults.kinds]
        return dict.fromkeys([*struck, *EVENTS], each) | {"commit": int(self.seconds * 10)}

    def torment(self):
        def add(target, seats, kinds):
            crew = SimpleNamespace(seats=seats, back_end=self.back_end)
            self.faults[target] = LongFreezes(kinds, crew, f"{self.seed} {target}", lambda *_: None)

        for role in ROLES:
            add(role, [seat for seat in self.seats if seat.role == role], ("kill", "freeze"))
        # ElasticMQ forgets everything when it dies.
        crashes = ["crash"] * (self.route.back_end != "sqs")
        add("back end", self.seats, ("outage", "lost-replies", *crashes))
        for seat in self.seats:
            seat.await_ready()
        ends_at = time.monotonic() + self.seconds

        def is_over(target=""):
            late = time.monotonic() - ends_at
            least = {what: count for what, count in self.least().items() if what.startswith(target)}
            return late > TIMEOUT or (late > 0 and not shortfalls(self.tally(), least))

        def strike(target, faults):
            while not is_over(target):
                kind, chance = faults.draw()
                # A program that is still starting has nothing to lose.
                for seat in faults.crew.seats if target in ROLES else ():
                    seat.await_ready()
                time.sleep(chance.uniform(0.5, 1.5) * (4 if self.seconds >= 30 else 1.5))
                faults.strike(kind, chance)

        with ThreadPoolExecutor(len(self.faults)) as strikers:
            list(strikers.map(strike, self.faults, self.faults.values()))
        while not is_over():
            time.sleep(0.2)

    def drain(self):
        """Waits for the back end to be empty too, as any message in it could yet be a repeat."""
        gives_up_at = time.monotonic() + TIMEOUT
        with self.connect() as client:
            client.subscribe("orders", "billing", max_attempts=0)
            while time.monotonic() < gives_up_at:
                with suppress(ackline.UnavailableError):
                    ledger = self.ledger(client)
                    unbilled = set(ledger.orders) - set(ledger.invoices)
                    if not (ledger.waiting or ledger.lag or unbilled):
                        break
                time.sleep(0.5)
            return self.ledger(client)

    def ledger(self, client):
        # Read in the order in which a message travels, so that none slips between two readings.
        column = self.database.column
        orders = column("SELECT id FROM orders")
        waiting, set_aside = (
            column(f"SELECT count(*) FROM ackline_{table}")[0] if self.route.database else 0
            for table in ("outbox", "set_aside")
        )
        lag = client.stats("orders", "billing").lag
        invoices = column("SELECT order_id FROM invoices")
        return Ledger(orders, invoices, self.events(), waiting, set_aside, lag)
