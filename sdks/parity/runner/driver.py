"""The runner's end of the driver protocol."""

import itertools
import json
import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .project import JAR, PYTHON, ROOT, TIMEOUT, environment

DRIVERS = ROOT / "sdks/parity/drivers"
JAVA_CLASSES = ROOT / "sdks/java/target/parity"
JAVA = ["java", "-cp", f"{JAR}:{JAVA_CLASSES}:{JAVA_CLASSES}/lib/*", "ParityDriver"]
COMMANDS = {
    "python": [PYTHON, str(DRIVERS / "python/driver.py")],
    "python-aio": [PYTHON, str(DRIVERS / "python/driver.py"), "--aio"],
    "node": ["node", "--expose-gc", str(DRIVERS / "node/driver.mjs")],
    "java": JAVA,
    "java-async": [*JAVA, "--async"],
}
LANGUAGES = ("python", "node", "java")

# A cap on memory, and for root no power to ignore a file's permissions.
CONFINED = ["env", "JDK_JAVA_OPTIONS=-Xmx600m", "prlimit", f"--data={1 << 30}"]
if os.geteuid() == 0:
    CONFINED += ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
# A waiting lease also looks again every few seconds, which would hide a wake-up that never came.
NO_RECHECK = ["env", "ACKLINE_TEST_NO_RECHECK=1"]

Json = dict[str, Any]


@dataclass(frozen=True)
class Handle:
    """An object in a driver's table."""

    driver: "Driver"
    number: int


class Driver:
    def __init__(self, flavour: str, folder: Path, launcher: Sequence[str] = ()) -> None:
        self.flavour = flavour
        self.process = subprocess.Popen(
            [*launcher, *COMMANDS[flavour]],
            cwd=folder,
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._numbers = itertools.count(1)
        self._replies: dict[int, Future[Json]] = {}
        self._receivers: dict[int, Callable[..., Any]] = {}
        self._writing = threading.Lock()
        self._functions = ThreadPoolExecutor(32)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __repr__(self) -> str:
        return self.flavour

    def start(self, on: Handle | None, call: str, args: list[Any], options: Json) -> Future[Json]:
        number = next(self._numbers)
        reply = self._replies[number] = Future()
        target = on.number if on else None
        self._write({"id": number, "on": target, "call": call, "args": args, "options": options})
        return reply

    def call(self, on: Handle | None, call: str, *args: Any) -> Any:
        reply = self.start(on, call, list(args), {}).result(TIMEOUT)
        assert "error" not in reply, f"{call} failed: {reply['error']}"
        return reply["ok"]

    def register(self, receiver: Callable[..., Any]) -> int:
        """Gives a function or a listener its number."""
        number = next(self._numbers)
        self._receivers[number] = receiver
        return number

    def close(self) -> None:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._reader.join()
        self._functions.shutdown(wait=False)
        self.process.stdout.close()

    def _write(self, line: Json) -> None:
        assert self.process.stdin
        with self._writing:
            self.process.stdin.write(json.dumps(line).encode() + b"\n")
            self.process.stdin.flush()

    def _read(self) -> None:
        assert self.process.stdout
        try:
            for line in self.process.stdout:
                self._dispatch(json.loads(line, object_hook=self._enrich))
        finally:
            while self._replies:
                self._replies.popitem()[1].set_exception(EOFError(f"the {self} driver ended"))

    def _enrich(self, value: Json) -> Json:
        if isinstance(value.get("ref"), int):
            value["ref"] = Handle(self, value["ref"])
        if "payload" in value and "offset" in value:
            value["payload"] = bytes.fromhex(value["payload"])
            value["text"] = value["payload"].decode(errors="replace")
        return value

    def _dispatch(self, event: Json) -> None:
        if "listener" in event:
            self._receivers[event["listener"]](*event["args"])
        elif "callback" in event:
            # A function may wait, or make calls whose replies this thread has to read.
            self._functions.submit(self._answer, event)
        else:
            self._replies.pop(event["id"]).set_result(event)

    def _answer(self, event: Json) -> None:
        try:
            answer = self._receivers[event["function"]](*event["args"])
        except Exception as error:
            answer = {"fail": f"the runner's function raised {error!r}"}
        # After a failed scenario the driver is closed under its running functions.
        with suppress(BrokenPipeError, ValueError):
            self._write({"resume": event["callback"], **answer})
