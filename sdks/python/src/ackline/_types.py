"""Names for the types of arguments."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

Duration: TypeAlias = float | timedelta
"""Seconds, or a `timedelta`."""

Durability: TypeAlias = Literal["strict", "standard", "relaxed"]

AckMode: TypeAlias = Literal["eager", "on_success", "manual"]

Scope: TypeAlias = Literal["message", "tenant", "subscription"]
"""What waits when a message is put off."""

Missed: TypeAlias = Literal["once", "skip", "all"]
"""Which due times a schedule publishes after a gap: the last, none or every one."""

Patterns: TypeAlias = Mapping[str, str | Sequence[str]]
"""A header's name to a pattern or a list of them. `*` matches any text, and a backslash escapes."""

PendingState: TypeAlias = Literal["ready", "leased", "delayed", "blocked"]

Limit: TypeAlias = Literal[
    "paused",
    "retry_later",
    "max_leased",
    "rate",
    "tenant_paused",
    "tenant_retry_later",
    "tenant_max_leased",
    "tenant_rate",
]
"""Something that holds back a message that is otherwise ready."""

Position: TypeAlias = Literal["earliest", "latest"] | int | datetime
"""A place in a topic: either end, an offset, or an aware time."""
