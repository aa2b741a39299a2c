"""Which flavours play a scenario on which back end."""

import itertools
import os

from .driver import COMMANDS, LANGUAGES
from .language import Scenario
from .project import BROKERS

# The SDKs differ only above the core and the back ends only below it, so one flavour on each server
# reaches the same code as all of them do. The second name is its partner in a pair.
ON_SERVER = {
    "postgres": ("python-aio", "java"),
    "redis": ("node", "python"),
    "kafka": ("java", "node"),
    "sqs": ("python", "node"),
}


def casts(scenario: Scenario, store: str, *, whole: bool | None = None) -> list[tuple[str, ...]]:
    """Each cast is one flavour, or two for a pair. `make test-all` plays the whole matrix."""
    if whole is None:
        whole = os.environ.get("ACKLINE_MATRIX") == "whole"
    every = [cast for cast in possible(scenario, store) if language(cast[0]) in scenario.languages]
    # Only SQLite has every flavour, so a scenario that is not played there keeps them all.
    if whole or store == "sqlite" or "sqlite" not in scenario.stores:
        return every
    first, second = ON_SERVER[store]
    chosen = (language(first), second) if scenario.pair else (first,)
    return [chosen] if chosen in every else every[:1]


def possible(scenario: Scenario, store: str) -> list[tuple[str, ...]]:
    if scenario.pair:
        return list(itertools.product(LANGUAGES, repeat=2))
    # A broker's scenario takes much longer, so it leaves out the async flavours.
    return list(zip(COMMANDS if scenario.every_flavour or store not in BROKERS else LANGUAGES))


def language(flavour: str) -> str:
    return flavour.partition("-")[0]
