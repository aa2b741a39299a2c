"""Python publishes orders, and Node and Java workers compete for them on one SQLite file.

One order hangs the worker that takes it, which is then killed. Another can never be billed.
"""

import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import ackline

HERE = Path(__file__).resolve().parent
JAR = HERE.parents[1] / "sdks/java/target/ackline.jar"
NODE = ["node", str(HERE / "worker.mjs")]
JAVA = ["java", "-cp", str(JAR), str(HERE / "Worker.java")]
WORKERS = {"node-1": NODE, "node-2": NODE, "java-1": JAVA, "java-2": JAVA}
ORDERS = 200
POISON = 13
HANGS = 60
PATIENCE = 120


@dataclass
class Fleet:
    """The workers, and what they have reported on their standard output."""

    processes: dict[str, subprocess.Popen[str]] = field(default_factory=dict)
    listeners: list[threading.Thread] = field(default_factory=list)
    reports: queue.Queue[tuple[str, str]] = field(default_factory=queue.Queue)
    ready: set[str] = field(default_factory=set)
    billed: list[tuple[int, str]] = field(default_factory=list)
    killed: str | None = None

    def start(self, name: str, command: list[str]) -> None:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.processes[name] = process

        def listen() -> None:
            for line in process.stdout or ():
                self.reports.put((name, line))

        self.listeners.append(threading.Thread(target=listen))
        self.listeners[-1].start()

    def watch_until(self, finished: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not finished():
            for name, process in self.processes.items():
                if name != self.killed and process.poll() is not None:
                    sys.exit(f"{name} ended by itself, with status {process.returncode}.")
            if time.monotonic() > deadline:
                sys.exit(f"The workers did not finish in {PATIENCE} s.")
            time.sleep(0.05)
            self.take_reports()

    def take_reports(self) -> None:
        while not self.reports.empty():
            name, line = self.reports.get()
            match line.split():
                case ["ready"]:
                    self.ready.add(name)
                case ["billed", order]:
                    self.billed.append((int(order), name))
                case ["failed", order, attempt]:
                    print(f"  {name} failed on order {order}, attempt {attempt}")
                case ["hanging", order]:
                    print(f"  {name} hangs on order {order}: killing it with SIGKILL")
                    self.killed = name
                    self.processes[name].kill()

    def stop(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
        for listener in self.listeners:
            listener.join()
        self.take_reports()


def order(number: int) -> ackline.Outgoing:
    quantity = "many" if number == POISON else 1 + number % 5
    headers = {"hang": "once"} if number == HANGS else {}
    return ackline.Outgoing(f"{number},teapot,{quantity}", headers=headers)


def summarise(client: ackline.Client, fleet: Fleet) -> bool:
    """Prints what happened, and returns whether every order is accounted for."""
    times_billed = Counter(number for number, _ in fleet.billed)
    by_worker = Counter(name for _, name in fleet.billed)
    dead = {int(m.text().split(",")[0]): m for m in client.dead_letters("orders", "billing")}
    lost = set(range(1, ORDERS + 1)) - set(times_billed) - set(dead)
    shares = ", ".join(f"{name} {by_worker[name]}" for name in WORKERS)
    rescuer = dict(fleet.billed).get(HANGS, "nobody")

    print(f"\nPublished     {client.list_topics()[0].next_offset}")
    print(f"Billed        {len(times_billed)} ({shares})")
    print(f"Billed twice  {sum(times > 1 for times in times_billed.values())}")
    print(f"Killed        {fleet.killed}, holding order {HANGS}, which {rescuer} then billed")
    for number, letter in dead.items():
        print(f"Dead letter   order {number}, after {letter.attempt} attempts: {letter.reason}")
    print(f"Lost          {len(lost)}")
    return not lost


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ackline.connect(f"{folder}/demo.db") as client:
        client.subscribe("orders", "billing", max_attempts=3)
        fleet = Fleet()
        try:
            print(f"Starting {', '.join(WORKERS)}")
            for name, command in WORKERS.items():
                fleet.start(name, [*command, f"{folder}/demo.db"])
            fleet.watch_until(lambda: fleet.ready == set(WORKERS))
            print(f"Publishing {ORDERS} orders from Python")
            client.publish_batch("orders", [order(number) for number in range(1, ORDERS + 1)])
            fleet.watch_until(lambda: client.stats("orders", "billing").lag == 0)
        finally:
            fleet.stop()
        if not summarise(client, fleet):
            sys.exit(1)


if __name__ == "__main__":
    main()
