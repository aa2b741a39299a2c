# Generated from aio/_finding.py by tools/generate_client.py. Edit that file, not this.
"""The client's calls that look inside a topic, and that mend single messages and dead letters."""

from __future__ import annotations

from collections.abc import Iterable

import ackline
from ackline._calls import Calls
from ackline._convert import encode_position, message_id, message_ids, report, search
from ackline._native import BaseMessage, DeadLetter, FoundMessage, Message, PendingMessage
from ackline._types import Patterns, Position


class FindingCalls(Calls):
    # Looking inside

    def stats(self, topic: str, subscription: str) -> ackline.Stats:
        """Counts a subscription's messages by state."""
        return report(ackline.Stats, self._call("stats", topic=topic, subscription=subscription))

    def pending(
        self, topic: str, subscription: str, limit: int | None = None
    ) -> list[ackline.Pending]:
        """Says what the oldest unsettled messages (100 by default) are waiting for."""
        rows = self._call("pending", topic=topic, subscription=subscription, limit=limit)
        return [report(ackline.Pending, fields) for fields in rows]

    def peek(
        self, topic: str, subscription: str, limit: int | None = None, after: int | None = None
    ) -> list[PendingMessage]:
        """The oldest unsettled messages (100 by default), with their payloads and states.

        Large ones make the list shorter. Pass the last offset as `after`, until a list is empty.
        """
        messages, rows = self._call(
            "peek", topic=topic, subscription=subscription, limit=limit, after=after
        )
        pending = (report(ackline.Pending, fields) for fields in rows)
        return list(map(PendingMessage, messages, pending))

    def workers(self, topic: str, subscription: str) -> list[ackline.WorkerInfo]:
        """A subscription's live consumers in every process, idle ones too, oldest first."""
        rows = self._call("workers", topic=topic, subscription=subscription)
        return [report(ackline.WorkerInfo, fields) for fields in rows]

    def browse(
        self,
        topic: str,
        *,
        start: Position | str | None = None,
        limit: int | None = None,
        newest_first: bool | None = None,
        key: str | None = None,
        tenant: str | None = None,
        where: Patterns | None = None,
        contains: str | None = None,
    ) -> ackline.Page[Message]:
        """Reads the log without a subscription or a lease, delayed messages included.

        A call does bounded work, so a search's page may be short or empty and yet have a `next`.

        Args:
            start: What `seek` takes, or the `next` of the page before.
            limit: The most messages to return. 100 by default.
            newest_first: Reads backwards, by default from the end.
            key: Only the messages with this key.
            tenant: Only those of this tenant. Empty text finds those that have none.
            where: Only those whose headers match, as in `subscribe`.
            contains: Only those whose payload holds this text.
        """
        is_next = isinstance(start, str) and start not in ("earliest", "latest")
        messages, following = self._call(
            "browse",
            topic=topic,
            start={"next": start} if is_next else encode_position(start),
            limit=limit,
            newest_first=newest_first,
            matching=search(key, tenant, contains, where),
        )
        return ackline.Page(messages, following)

    # One message

    def get_message(self, topic: str, id: BaseMessage | str) -> FoundMessage | None:
        """The message with its state on each subscription. `None` if it is no longer stored."""
        messages, rows = self._call("get_message", topic=topic, id=message_id(id))
        if not messages:
            return None
        states = {name: report(ackline.MessageState, fields) for name, fields in rows.items()}
        return FoundMessage(messages[0], states)

    def cancel(self, topic: str, id: BaseMessage | str) -> bool:
        """Keeps a message from every subscription for good. False if it was settled on all."""
        return bool(self._call("cancel", topic=topic, id=message_id(id)))

    def retry_now(self, topic: str, subscription: str, id: BaseMessage | str) -> bool:
        """Ends a message's delay or backoff on one subscription. False if it was in none."""
        return bool(
            self._call("retry_now", topic=topic, subscription=subscription, id=message_id(id))
        )

    def skip(self, topic: str, subscription: str, id: BaseMessage | str) -> bool:
        """Settles a message unhandled, on one subscription. False if it was settled already."""
        return bool(self._call("skip", topic=topic, subscription=subscription, id=message_id(id)))

    # Dead letters

    def dead_letters(
        self,
        topic: str,
        subscription: str,
        limit: int | None = None,
        after: DeadLetter | str | None = None,
        *,
        key: str | None = None,
        tenant: str | None = None,
        contains: str | None = None,
    ) -> list[DeadLetter]:
        """Lists dead letters (100 by default), from the one after this letter or id.

        `key`, `tenant` and `contains` choose as in `browse`, and `contains` looks in reasons too.
        """
        letters: list[DeadLetter] = self._call(
            "dead_letters",
            topic=topic,
            subscription=subscription,
            limit=limit,
            after=message_id(after),
            matching=search(key, tenant, contains),
        )
        return letters

    def redrive(
        self,
        topic: str,
        subscription: str,
        ids: Iterable[DeadLetter | str] | None = None,
        *,
        key: str | None = None,
        tenant: str | None = None,
        contains: str | None = None,
    ) -> int:
        """Delivers dead letters again from attempt 1, and returns how many.

        It takes those with these `ids`, or those that match as in `dead_letters`, or else all.
        """
        chosen = {"ids": message_ids(ids), "matching": search(key, tenant, contains)}
        return int(self._call("redrive", topic=topic, subscription=subscription, **chosen))

    def discard_dead_letters(
        self,
        topic: str,
        subscription: str,
        ids: Iterable[DeadLetter | str] | None = None,
        *,
        key: str | None = None,
        tenant: str | None = None,
        contains: str | None = None,
    ) -> int:
        """Deletes the dead letters that `redrive` would take, and returns how many."""
        chosen = {"ids": message_ids(ids), "matching": search(key, tenant, contains)}
        return int(
            self._call("discard_dead_letters", topic=topic, subscription=subscription, **chosen)
        )
