"""What to implement so that another database driver can be a `tx` or an `outbox`."""

from collections.abc import Awaitable, Iterable, Sequence
from typing import Literal, Protocol, TypeAlias

__all__ = ["Adapter", "Answer", "Dialect", "Placeholders"]

Dialect: TypeAlias = Literal["postgres", "sqlite", "mysql"]

Placeholders: TypeAlias = Literal["?", "$1", "%s", ":p1"]
"""How the driver marks a statement's first parameter."""

Answer: TypeAlias = Iterable[Sequence[str]] | int
"""A query's rows, or how many rows any other statement changed."""


class Adapter(Protocol):
    """Runs Ackline's statements through a driver.

    As a `tx` it is an open transaction. As an `outbox` it commits each statement by itself, on a
    connection that the application does not use.
    """

    @property
    def dialect(self) -> Dialect:
        """Which kind of database it is."""

    @property
    def placeholders(self) -> Placeholders:
        """How `sql` should mark its parameters."""

    def run(self, sql: str, params: list[str], is_query: bool) -> Answer | Awaitable[Answer]:
        """Runs one statement, and does nothing else. With `ackline.aio` it may be `async`."""
