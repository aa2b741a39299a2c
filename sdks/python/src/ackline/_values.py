"""The dataclasses that calls take and return."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Literal

from ackline._native import CoreConsumer
from ackline._types import Duration


@dataclass(slots=True)
class Outgoing:
    """An item of a batch, with the options that `publish` takes."""

    payload: object
    _: KW_ONLY
    key: str | None = None
    headers: Mapping[str, str] | None = None
    delay: Duration | None = None
    dedup_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stats:
    """The state of one subscription."""

    ready: int
    """Messages that can be leased, or that wait only for their key."""
    leased: int
    """Messages under a lease that has not expired."""
    delayed: int
    """Messages that wait for a publish delay or a nack delay to end."""
    lag: int
    """`ready + leased + delayed`."""
    dead: int
    """Dead letters now kept."""
    expired: int
    """Unsettled messages that `max_age` has ever deleted."""
    oldest_age: timedelta | None
    """The age of the oldest unsettled message."""
    committed_offset: int
    """The lowest unsettled offset, else the next to be published."""


@dataclass(frozen=True, kw_only=True)
class Pending:
    """One unsettled message, and what it waits for."""

    offset: int
    state: Literal["ready", "leased", "delayed", "blocked"]
    attempt: int
    """Attempts so far, a running one included."""
    holder: str | None
    """`host:pid` of the process that has it leased."""
    due_at: datetime | None
    """When its lease or delay ends."""
    reason: str | None
    """Why its last attempt failed."""


@dataclass(frozen=True, kw_only=True)
class TopicInfo:
    """A topic and its settings."""

    name: str
    retention: timedelta
    max_age: timedelta | None
    dedup_window: timedelta
    next_offset: int
    """The offset that the next message gets."""


@dataclass(frozen=True, kw_only=True)
class SubscriptionInfo:
    """A subscription and its settings."""

    name: str
    max_attempts: int
    ordered: bool
    paused: bool


@dataclass(frozen=True, kw_only=True)
class StopReport:
    """What a consumer did with its messages, since it started."""

    acked: int
    released: int
    """Given back with no attempt spent."""
    unconfirmed: int
    """Still unsettled at the end. They are delivered again when their leases expire."""


@dataclass(frozen=True, kw_only=True)
class ConsumerStats:
    """One consumer's counters, from its start, and what it is doing now."""

    received: int
    """Deliveries that it leased, repeats included."""
    acked: int
    """Acked, by it or by the application while it held them."""
    failed: int
    """Nacked or rejected, likewise."""
    released: int
    """Given back with no attempt spent."""
    unconfirmed: int
    """Left unsettled at the end, or settled without the back end's confirmation."""
    lost: int
    """Leases that it lost after their work had started."""
    errors: int
    """Its leasing and settling calls that failed, as in an outage."""
    in_flight: int
    """Messages that it holds now, or whose outcome is on its way to the back end."""
    running: int
    """Handlers and stages that are at work now."""


def consumer_stats(consumer: CoreConsumer) -> ConsumerStats:
    return ConsumerStats(**json.loads(consumer.stats()))


def stop_report(consumer: CoreConsumer) -> StopReport:
    stats = consumer_stats(consumer)
    return StopReport(acked=stats.acked, released=stats.released, unconfirmed=stats.unconfirmed)
