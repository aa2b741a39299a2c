"""Names for the types of arguments."""

from datetime import datetime, timedelta
from typing import Literal, TypeAlias

Duration: TypeAlias = float | timedelta
"""Seconds, or a `timedelta`."""

Durability: TypeAlias = Literal["strict", "standard", "relaxed"]

AckMode: TypeAlias = Literal["eager", "on_success", "manual"]

Position: TypeAlias = Literal["earliest", "latest"] | int | datetime
"""A place in a topic: either end, an offset, or an aware time."""
