"""JSON, for payloads and for the calls that share the core's one entry point."""

import enum
import functools
import json
import math
import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar, get_args, get_type_hints

from ackline._errors import InvalidArgumentError
from ackline._native import BaseMessage
from ackline._types import Durability, Duration, Position

_Report = TypeVar("_Report")

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)

# Text is not escaped, so that a lone surrogate reaches the binding, which refuses it.
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class Omitted(enum.Enum):
    """Tells an option that was left out from an explicit `None`."""

    OMITTED = enum.auto()

    def __repr__(self) -> str:
        return "<unchanged>"


def to_json(value: object) -> str:
    try:
        return _encode(value)
    except ValueError as error:
        message = f"this value cannot be written as JSON ({error}); encode it yourself"
        raise InvalidArgumentError(message) from error


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"the payload is not JSON ({error}); read it as text or bytes"
        raise InvalidArgumentError(message) from error


def request(**values: object) -> str:
    """Encodes a call. The core reads `None` as "use the default"."""
    return to_json(fields(**values))


def fields(**values: object) -> dict[str, object]:
    given = (item for item in values.items() if item[1] is not Omitted.OMITTED)
    return {name: _spell_if_not_finite(value) for name, value in given}


def _spell_if_not_finite(value: object) -> object:
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def connect_request(
    url: str | os.PathLike[str] | None,
    durability: Durability | None,
    timeout: Duration | None,
    pool_size: int | None,
) -> str:
    url = None if url is None else os.fspath(url)
    return request(url=url, durability=durability, timeout=seconds(timeout), pool_size=pool_size)


def seconds(duration: Duration | Omitted | None) -> float | Omitted | None:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def encode_position(position: Position | None) -> object:
    if position is None or isinstance(position, str):
        return position
    if not isinstance(position, datetime):
        return {"offset": position}
    if position.utcoffset() is None:
        raise InvalidArgumentError("the time has no time zone; pass an aware datetime")
    return {"time": (position - _EPOCH) // _MICROSECOND}


def message_id(letter: BaseMessage | str | None) -> str | None:
    return letter.id if isinstance(letter, BaseMessage) else letter


def message_ids(letters: Iterable[BaseMessage | str] | None) -> list[str | None] | None:
    if isinstance(letters, str):
        raise TypeError("ids must be a list or another collection, not str")
    return None if letters is None else [message_id(letter) for letter in letters]


def report(kind: type[_Report], reply: dict[str, Any]) -> _Report:
    """Builds a dataclass from the core's JSON. Its annotations say which numbers are times."""
    dataclass: type = kind
    for name, decode in _decoders(dataclass):
        if reply[name] is not None:
            reply[name] = decode(reply[name])
    return kind(**reply)


_DECODERS: dict[type, Callable[[Any], object]] = {
    timedelta: lambda seconds: timedelta(seconds=seconds),
    datetime: lambda microseconds: _EPOCH + microseconds * _MICROSECOND,
}


@functools.cache
def _decoders(kind: type) -> list[tuple[str, Callable[[Any], object]]]:
    return [
        (name, decode)
        for name, hint in get_type_hints(kind).items()
        for target, decode in _DECODERS.items()
        if hint is target or target in get_args(hint)
    ]
