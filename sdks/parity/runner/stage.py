"""Lets scenarios that were written for an empty log store play on a shared broker."""

import re
import uuid
from typing import Any

from .driver import Handle, Json
from .gates import expectable, in_any_order

TOPIC_CALLS = (
    "create_topic delete_topic list_subscriptions clean_up publish publish_batch publish_to"
    " schedule unschedule list_schedules browse get_message cancel"
)
SUBSCRIPTION_CALLS = (
    "subscribe unsubscribe pause resume stats pending lease_topic dead_letters redrive"
    " discard_dead_letters read_topic ack_topic seek consume messages pipeline"
    " set_tenant tenants peek retry_now skip workers"
)
# Which of a call's arguments name a topic, and then a subscription.
NAMES = {
    **dict.fromkeys(TOPIC_CALLS.split(), (0,)),
    **dict.fromkeys(SUBSCRIPTION_CALLS.split(), (0, 1)),
    "ack_and_publish": (1,),
}
# Any other name is there to be refused, so it is passed as it is.
PLAIN_NAME = re.compile("[a-z]{1,20}")


class Stage:
    """An empty log store, on which a scenario plays as it is written."""

    def __init__(self, capabilities: frozenset[str]) -> None:
        self.capabilities = capabilities

    def topic(self, name: str) -> str:
        """Its name on the back end."""
        return name

    def prepare(self, on: Handle, call: str, args: list[Any]) -> list[Any]:
        """The arguments to pass."""
        return args

    def interpret(self, call: str, reply: Json) -> Json:
        """The reply in the scenario's terms."""
        return reply

    def expect(self, call: str, expected: object) -> object:
        return expected


class BrokerStage(Stage):
    """Gives each topic and subscription a fresh name, and creates a topic when it is first used.

    A broker lists dead letters in an order of its own, so they are sorted as they were published.
    Where messages have no offsets so are leases, and a handler may see them in any order unless the
    queue is FIFO.
    """

    def __init__(self, capabilities: frozenset[str], *, fifo: bool) -> None:
        super().__init__(capabilities)
        self.fifo = fifo
        self.prefix = f"parity-{uuid.uuid4().hex[:12]}-"
        self.created: set[str] = set()
        self.places: dict[str, int] = {}

    def topic(self, name: str) -> str:
        return self.prefix + name + ".fifo" * self.fifo

    def group(self, name: str) -> str:
        return self.prefix + name

    def prepare(self, on: Handle, call: str, args: list[Any]) -> list[Any]:
        args = list(args)
        # A consumer has a `stats` too, which takes no names.
        names = NAMES.get(call, ()) if args else ()
        for index, rename in zip(names, (self.topic, self.group), strict=False):
            if PLAIN_NAME.fullmatch(args[index]):
                args[index] = rename(args[index])
        creates = call in ("subscribe", "publish", "publish_batch")
        if creates and args[0].startswith(self.prefix) and args[0] not in self.created:
            self.created.add(args[0])
            on.driver.call(on, "create_topic", args[0])
        return args

    def interpret(self, call: str, reply: Json) -> Json:
        if "ok" not in reply:
            return reply
        result = reply["ok"]
        match call:
            case "publish" | "publish_batch":
                for id in result if isinstance(result, list) else [result]:
                    self.places.setdefault(id, len(self.places))
            case "lease_topic" if "offsets" not in self.capabilities:
                result.sort(key=self.place)
            case "dead_letters":
                result.sort(key=self.place)
            case "list_topics":
                result[:] = [topic for topic in result if topic["name"].startswith(self.prefix)]
        for item in result if isinstance(result, list) and call != "look" else []:
            for field in {"name", "topic", "subscription"} & set(
                item if type(item) is dict else ()
            ):
                item[field] = item[field].removeprefix(self.prefix).removesuffix(".fifo")
        return reply

    def expect(self, call: str, expected: object) -> object:
        unordered = call == "look" and not self.fifo and "offsets" not in self.capabilities
        return expectable(in_any_order(expected) if unordered else expected, self.capabilities)

    def place(self, message: Json) -> tuple[int, bytes]:
        """A pipeline publishes messages whose ids the runner never sees."""
        return self.places.get(message["id"], -1), message["payload"]
