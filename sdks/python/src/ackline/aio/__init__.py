"""Ackline for asyncio: the calls of `ackline`, as coroutines.

Errors, `Outgoing` and the reports are those of `ackline`.
"""

from ackline._native import AsyncMessage as Message
from ackline.aio._client import Client, connect

__all__ = ["Client", "Message", "connect"]
