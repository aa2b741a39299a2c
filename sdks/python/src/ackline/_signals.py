"""Turns SIGINT and SIGTERM into a drain while consumers are in `run`."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

from ackline._native import Engine
from ackline._process import on_main_thread

# Whether each has been signalled. Under asyncio, several can be in `run` at once.
_running: dict[Engine, bool] = {}
_displaced: dict[signal.Signals, Any] = {}


def _stop_all(*_: object) -> None:
    for engine, signalled in list(_running.items()):
        _running[engine] = True
        engine.stop(0 if signalled else None)


@contextlib.contextmanager
def draining_on_signals(engine: Engine) -> Iterator[None]:
    if not on_main_thread() or engine in _running:
        yield
        return
    _running[engine] = False
    try:
        for number in {signal.SIGINT, signal.SIGTERM} - _displaced.keys():
            _displaced[number] = signal.signal(number, _stop_all)
        yield
    finally:
        del _running[engine]
        while _displaced and not _running:
            number, handler = _displaced.popitem()
            # `None` stands for a handler that was not installed from Python.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
