"""Turns SIGINT and SIGTERM into a drain while consumers are in `run`."""

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

from ackline._native import CoreConsumer
from ackline._process import on_main_thread

# The consumers in `run`, and whether each has had a signal. Under asyncio there can be several.
_running: dict[CoreConsumer, bool] = {}
_previous_handlers: dict[signal.Signals, Any] = {}


def _stop_all(*_: object) -> None:
    for consumer, signalled in list(_running.items()):
        _running[consumer] = True
        consumer.stop(0 if signalled else None)


@contextlib.contextmanager
def draining_on_signals(consumer: CoreConsumer) -> Iterator[None]:
    if not on_main_thread() or consumer in _running:
        yield
        return
    _running[consumer] = False
    try:
        for number in {signal.SIGINT, signal.SIGTERM} - _previous_handlers.keys():
            _previous_handlers[number] = signal.signal(number, _stop_all)
        yield
    finally:
        del _running[consumer]
        while _previous_handlers and not _running:
            number, handler = _previous_handlers.popitem()
            # `None` stands for a handler that was not installed from Python.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
