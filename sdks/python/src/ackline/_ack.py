"""Acks that follow a record through fan-outs and joins."""

from __future__ import annotations

import atexit
import itertools
from collections.abc import Callable, Iterable
from inspect import iscoroutinefunction
from typing import final

from ackline._native import AsyncMessage, Branch, Message, relay_logs
from ackline._work import check_callable, log_error

_callbacks: dict[int, Callable[[bool], object]] = {}
_callback_ids = itertools.count()

# Another thread settles asyncio messages and those of garbage-collected branches. Wait for it.
atexit.register(Branch.flush)


@final
class Ack:
    """One open branch of the work that came from a source.

    The source completes when every branch has ended, and fails if any of them did. A branch that
    is garbage-collected while open fails, with a warning.
    """

    __slots__ = ("_branch",)
    _branch: Branch

    def __init__(self, on_complete: Callable[[bool], object]) -> None:
        """For a source of your own. `on_complete(ok)` runs once, where the last branch ends."""
        check_callable("on_complete", on_complete)
        if iscoroutinefunction(on_complete):
            raise TypeError("on_complete is never awaited; pass a plain function")
        callback_id = next(_callback_ids)
        _callbacks[callback_id] = on_complete
        self._branch = Branch(callback_id)

    def __del__(self) -> None:
        if hasattr(self, "_branch"):
            _complete(self._branch.abandon())
            relay_logs()

    @staticmethod
    def of(message: Message | AsyncMessage) -> Ack:
        """The branch that acks `message` when all its work is done, or else nacks it once."""
        if not isinstance(message, Message | AsyncMessage):
            raise TypeError(f"message must be a Message, not {type(message).__name__}")
        return _wrap(Branch.of(message))

    @staticmethod
    def join(acks: Iterable[Ack]) -> Ack:
        """Replaces many open branches with one."""
        # The list keeps an iterator's items from being collected, and so failed, on the way.
        held = list(acks)
        if not all(isinstance(ack, Ack) for ack in held):
            raise TypeError("acks must hold only Ack objects")
        return _wrap(Branch.join([ack._branch for ack in held]))

    def done(self) -> bool:
        """Ends this branch as a success. False if it had already ended."""
        return _complete(self._branch.done())

    def skip(self) -> bool:
        """Like `done`, for a record that was filtered out on purpose."""
        return self.done()

    def fail(self, reason: str | None = None) -> bool:
        """Ends this branch as a failure. False if it had already ended."""
        return _complete(self._branch.fail(reason))

    def fanout(self, n: int) -> list[Ack]:
        """Replaces this branch with `n` new ones. 0 completes it."""
        branches, ending = self._branch.fanout(n)
        _complete(ending)
        return [_wrap(branch) for branch in branches]

    def branch(self) -> Ack:
        """Adds a branch and keeps this one open, for when the count is not known."""
        return _wrap(self._branch.branch())


def _wrap(branch: Branch) -> Ack:
    ack = Ack.__new__(Ack)
    ack._branch = branch
    return ack


def _complete(ending: tuple[bool, list[tuple[int, bool]]]) -> bool:
    was_open, completed = ending
    for callback_id, ok in completed:
        try:
            _callbacks.pop(callback_id)(ok)
        except Exception as failure:
            log_error("on_complete failed", failure)
    return was_open
