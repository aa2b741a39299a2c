"""At-least-once messaging as a library, on SQLite, PostgreSQL or Redis.

Start with `connect`. `ackline.aio` has the same calls for asyncio.
"""

from typing import TYPE_CHECKING

from ackline import _native
from ackline._client import Client, connect
from ackline._errors import (
    AcklineError,
    ClosedError,
    IncompatibleError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    StorageError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    UnsupportedError,
)
from ackline._native import DeadLetter, Message
from ackline._types import Outgoing, Pending, Stats, SubscriptionInfo, TopicInfo

if TYPE_CHECKING:
    from ackline import aio as aio
else:

    def __getattr__(name: str) -> object:
        # Importing asyncio takes longer than all the rest, so only its users pay for it.
        if name == "aio":
            import ackline.aio

            return ackline.aio
        raise AttributeError(f"module 'ackline' has no attribute {name!r}")


__version__: str = _native.VERSION

__all__ = [
    "AcklineError",
    "Client",
    "ClosedError",
    "DeadLetter",
    "IncompatibleError",
    "InternalError",
    "InvalidArgumentError",
    "Message",
    "NotFoundError",
    "Outgoing",
    "Pending",
    "Stats",
    "StorageError",
    "SubscriptionInfo",
    "TooLargeError",
    "TopicInfo",
    "UnauthorizedError",
    "UnavailableError",
    "UnsupportedError",
    "connect",
]
