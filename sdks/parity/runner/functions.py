"""The handlers and stage functions that scenarios can name. Each keeps a report of what it saw."""

import threading
from dataclasses import dataclass, field
from typing import Any

from .driver import Json


@dataclass
class Report:
    seen: list[Any] = field(default_factory=list)
    passed: list[Any] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    attempts: list[int] = field(default_factory=list)
    acks: list[Json] = field(default_factory=list)
    peak: int = 0


@dataclass
class Function:
    does: str = "nothing"
    value: Any = None
    fails_on: list[str] | str = field(default_factory=list)
    rejects_on: list[str] = field(default_factory=list)
    puts_off: list[str] = field(default_factory=list)
    delay: float = 0
    scope: str | None = None
    failures: float = float("inf")
    block: float | None = None
    gated: bool = False

    def __post_init__(self) -> None:
        self.report = Report()
        self.gate = threading.Event()
        self._lock = threading.Lock()
        self._running = 0

    def __call__(self, record: Any) -> Json:
        records = record if isinstance(record, list) else [record]
        messages = [item for item in records if isinstance(item, dict)]
        with self._lock:
            self._running += 1
            self.report.peak = max(self.report.peak, self._running)
            self.report.messages += messages
            self.report.attempts += [message["attempt"] for message in messages]
            self.report.seen.append(plain(record))
        if self.gated:
            self.gate.wait()
        answer = self._failure(plain(records)) or {"return": self._act(record)}
        with self._lock:
            self._running -= 1
            if "return" in answer:
                self.report.passed += plain(records)
        return {**answer, "block": self.block} if self.block else answer

    def _failure(self, texts: list[str]) -> Json | None:
        with self._lock:
            for text in texts:
                if text in self.rejects_on:
                    return {"reject": f"{text} is rejected"}
                if self.failures and text in self.puts_off:
                    self.failures -= 1
                    scope = {"scope": self.scope} if self.scope else {}
                    return {"retry_later": self.delay, **scope}
                if self.failures and (self.fails_on == "all" or text in self.fails_on):
                    self.failures -= 1
                    return {"fail": f"{text} failed"}
        return None

    def _act(self, record: Any) -> Any:
        text = plain(record)
        match self.does:
            case "nothing":
                return None
            case "prefix":
                return f"{self.value or ''}{text}"
            case "keep":
                return text in self.value
            case "rows" | "pages" | "broken_pages":
                rows = [f"{text}.{number}" for number in range(self.value)]
                fail = "the next page is missing" if self.does == "broken_pages" else None
                return rows if self.does == "rows" else {"iterator": rows, "fail": fail}
            case "ack" | "nack" | "reject":
                record["ref"].driver.call(record["ref"], self.does)
                return None
            case "take_ack":
                handle = record["ref"]
                self.report.acks.append(handle.driver.call(None, "Ack.of", {"ref": handle.number}))
                return None
        return {"fail": f"no function does {self.does}"}


def plain(record: Any) -> Any:
    """A message as its text."""
    if isinstance(record, list):
        return [plain(item) for item in record]
    return record["text"] if isinstance(record, dict) else record
