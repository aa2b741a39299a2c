"""What is logged and stored when one of the user's functions raises."""

import builtins
import functools
import sys
import traceback
from typing import Any

from ackline._errors import Reject, StaleError, causes
from ackline._native import BaseMessage, Worker
from ackline._work import Kind, Plan, describe, log_error

_CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
_DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def is_stale(error: BaseException) -> bool:
    """A task group wraps its tasks' errors, and is stale only if all of them are."""
    if sys.version_info >= (3, 11) and isinstance(error, builtins.BaseExceptionGroup):
        return all(map(is_stale, error.exceptions))
    return any(isinstance(cause, StaleError) for cause in causes(error))


def log_failure(plan: Plan, kind: Kind, error: BaseException, argument: object) -> None:
    if not isinstance(error, Reject):
        source = f"subscription {plan.subscription!r} of topic {plan.topic!r}"
        log_error(f"the {kind} of {source} failed{_subject(argument)}", error)


def _subject(argument: object) -> str:
    records = argument if isinstance(argument, list) else [argument]
    # A record's own text could hold anything, so only messages are named.
    if not records or not isinstance(first := records[0], BaseMessage):
        return ""
    key = "" if first.key is None else f"key {first.key!r}, "
    others = f" and {len(records) - 1} more" if len(records) > 1 else ""
    return f" on message {first.id} ({key}attempt {first.attempt}){others}"


def report_failure(worker: Worker, error: BaseException) -> Any:
    try:
        detail = _trace(error)
    except Exception:
        # Such as from a broken `__str__`. The frames alone run none of the error's own code.
        detail = _stack(error)
    return worker.failed(describe(error), detail, isinstance(error, Reject))


def _trace(error: BaseException) -> str:
    """What Python prints for an error and its causes.

    `traceback.format_exception` reads and parses the source of every frame each time, which costs
    more than handling a message does. A storm of failures has few distinct stacks.
    """
    parts: list[str] = []
    seen = set()
    link: BaseException | None = error
    joint = ""
    while link is not None and id(link) not in seen:
        if isinstance(link, SyntaxError) or hasattr(link, "exceptions"):
            # These and exception groups have layouts of their own.
            return "".join(traceback.format_exception(error))
        seen.add(id(link))
        parts.append(_stack(link) + _last_lines(link) + joint)
        if link.__cause__ is not None:
            link, joint = link.__cause__, _CAUSED
        else:
            link, joint = None if link.__suppress_context__ else link.__context__, _DURING
    return "".join(reversed(parts))


def _last_lines(error: BaseException) -> str:
    kind, text = type(error), str(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    lines = [f"{module}{kind.__qualname__}{': ' if text else ''}{text}"]
    return "".join(f"{line}\n" for line in (*lines, *getattr(error, "__notes__", ())))


def _stack(error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    return _format(tuple((at.f_code.co_filename, line, at.f_code.co_name) for at, line in frames))


@functools.lru_cache(maxsize=256)
def _format(frames: tuple[tuple[str, int, str], ...]) -> str:
    lines = traceback.format_list([traceback.FrameSummary(*frame) for frame in frames])
    return "".join(["Traceback (most recent call last):\n", *lines]) if frames else ""
