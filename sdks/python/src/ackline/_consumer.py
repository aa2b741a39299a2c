"""Consumers on threads. The core decides what runs when; these only call the user's functions."""

from __future__ import annotations

import atexit
import contextlib
import inspect
import math
import time
import weakref
from functools import partial
from typing import Any

from ackline import _native
from ackline._errors import AcklineError, RetryLater
from ackline._failures import is_stale, log_failure, report_failure
from ackline._native import CoreConsumer, Message, Worker
from ackline._signals import draining_on_signals
from ackline._threads import start_consumer
from ackline._types import Duration
from ackline._values import ConsumerStats, StopReport, consumer_stats, stop_report
from ackline._work import CONTINUE, END, IDLE, REST, Plan, log_error, report_result

# How long one blocking call lasts. Signal handlers run, and warnings are logged, between calls.
_CALLER_SLICE = 0.1
_WORKER_SLICE = 1.0
_NOT_AWAITED = "a blocking client cannot run an async function; connect with ackline.aio"

_started: weakref.WeakSet[CoreConsumer] = weakref.WeakSet()


class Consumer:
    """A running handler or pipeline. Leaving a `with` block stops it."""

    def __init__(self, connection: _native.Connection, plan: Plan) -> None:
        for function in (plan.on_error, *(call.function for call in plan.calls)):
            if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError(_NOT_AWAITED)
        name = f"ackline-{plan.subscription}"
        self._core = start_consumer(connection, plan.request(), name, partial(_work, plan))
        _started.add(self._core)

    def __enter__(self) -> Consumer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def join(self, timeout: Duration | None = None) -> bool:
        """Waits for the end, and says whether it has come. Raises the error that caused it."""
        seconds = math.inf if timeout is None else _native.checked_seconds("timeout", timeout)
        return _join(self._core, seconds)

    def stop(self, timeout: Duration | None = None) -> StopReport:
        """Releases what has not started and lets running handlers end, for 30 s by default.

        Called from one of its own handlers, it begins the drain and returns the counts so far.
        """
        self._core.stop(timeout)
        if not self._core.in_handler():
            self.join()
        return stop_report(self._core)

    def stats(self) -> ConsumerStats:
        """Its counters so far. It does no I/O, and works after the end too."""
        return consumer_stats(self._core)

    def run(self) -> StopReport:
        """Joins, draining on the first SIGINT or SIGTERM and giving up on the second.

        Python delivers signals to the main thread alone, so elsewhere this only joins.
        """
        with draining_on_signals(self._core):
            self.join()
        return stop_report(self._core)


class MessageIterator:
    """Yields messages, renewing each one's lease until it is settled. It never acks by itself."""

    def __init__(self, connection: _native.Connection, plan: Plan) -> None:
        self._core = CoreConsumer(connection, plan.request(), None)
        self._worker = self._core.worker(0)
        _started.add(self._core)

    def __iter__(self) -> MessageIterator:
        return self

    def __next__(self) -> Message:
        step = self._worker.poll()
        while step is IDLE:
            step = self._worker.wait(_CALLER_SLICE)
        if step is END:
            _join(self._core, math.inf)
            raise StopIteration
        message: Message = step
        return message

    def __enter__(self) -> MessageIterator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Releases what it has not yielded, and renews no more."""
        self._core.stop(None)
        # What ended it early is for the iteration to raise.
        with contextlib.suppress(AcklineError):
            _join(self._core, math.inf)


def _join(consumer: CoreConsumer, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not consumer.join(min(seconds, _CALLER_SLICE)):
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            return False
    return True


@atexit.register
def _give_up_at_exit() -> None:
    """Stores the acks that are due and releases what has not started, without awaiting handlers."""
    _native.prepare_logs_for_exit()
    consumers = list(_started)
    for consumer in consumers:
        consumer.stop(0)
    for consumer in consumers:
        with contextlib.suppress(AcklineError):
            _join(consumer, math.inf)


def _work(plan: Plan, worker: Worker) -> None:
    kind, function = plan.calls[worker.call]
    ends_here = kind in ("handler", "sink")
    step = IDLE
    while step is not END and step is not REST:
        if step is IDLE:
            step = worker.wait(_WORKER_SLICE)
            continue
        try:
            result = function(step)
            if result is None and ends_here:
                step = worker.done()
            elif inspect.isawaitable(result):
                if inspect.iscoroutine(result):
                    result.close()
                raise TypeError(_NOT_AWAITED)
            elif kind == "flat_map":
                step = _stream(worker, result)
            else:
                step = report_result(worker, kind, result)
        except RetryLater as later:
            step = worker.later(later)
        except BaseException as error:
            if is_stale(error):
                step = worker.stale()
            else:
                log_failure(plan, kind, error, step)
                _notify(plan, error, step)
                step = report_failure(worker, error)
        result = None


def _stream(worker: Worker, records: Any) -> Any:
    iterator = iter(records)
    try:
        for record in iterator:
            step = worker.emit(record)
            while step is IDLE:
                step = worker.wait(_WORKER_SLICE)
            if step is not CONTINUE:
                break
    finally:
        if inspect.isgenerator(iterator):
            iterator.close()
    return worker.done()


def _notify(plan: Plan, error: BaseException, argument: object) -> None:
    if plan.on_error is not None:
        try:
            plan.on_error(error, argument)
        except BaseException as failure:
            log_error("on_error failed", failure)
