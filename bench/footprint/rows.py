"""The rows of the footprint table."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product

from common import Settings
from places import SERVERS, STORES
from tables import Job

from footprint import at_rest, connections, sizes, threads

# The words that pick it, its label and its cells.
Row = tuple[str, str, Callable[[], list[str]]]


def jobs(settings: Settings) -> Iterator[Job]:
    for rows in (resting_rows, thread_rows, connection_rows, size_rows):
        for words, label, measure in rows(settings):
            if settings.wants("footprint", words):
                yield Job("Footprint", ["What", "Measured", "Goal"], label, measure)


def resting_rows(settings: Settings) -> Iterator[Row]:
    for size, goal in ((10_000, 20), (100_000, 200)):
        count = settings.scaled(size)
        label = f"{count:,} open pipeline records, beyond their payloads"
        yield "sqlite pipeline-memory", label, partial(at_rest.open_records, count, goal)
    for store in STORES:
        measure = partial(at_rest.idle_processor, store, settings.seconds(3))
        yield f"{store} idle-cpu", f"An idle consumer on {store}", measure
    for language in at_rest.START_UP:
        label = f"Importing the SDK and opening a new SQLite file, {language}"
        yield f"sqlite import {language}", label, partial(at_rest.start_up, language)


def thread_rows(settings: Settings) -> Iterator[Row]:
    for work, what, count in (
        ("calls", "overlapping async calls", settings.scaled(20_000)),
        ("consumers", "idle consumers", settings.scaled(1000, least=10)),
    ):
        for store, language in product(STORES, threads.LANGUAGES):
            program = threads.command(language, settings.profile)
            yield (
                f"{store} threads-{work} {language.lower()}",
                f"Threads for {count:,} {what} on {store}, {language}",
                partial(threads.most_threads, program, store, work, count),
            )


def connection_rows(settings: Settings) -> Iterator[Row]:
    for store, count in product(SERVERS, (1, settings.scaled(1000, least=10))):
        label = f"Calls to {store} from an idle client with {count:,} consumer{'s' * (count > 1)}"
        measure = partial(connections.idle_calls, store, count, settings.seconds(15))
        yield f"{store} idle-calls", label, measure
    seconds = settings.seconds(30)
    for store in SERVERS:
        label = f"Connections to {store} {seconds:g} s after a burst"
        yield f"{store} burst", label, partial(connections.connections_after_burst, store, seconds)


def size_rows(settings: Settings) -> Iterator[Row]:
    count = settings.scaled(1000, least=10)
    for store in STORES:
        label = f"Bytes read to lease {count:,} scattered delayed messages on {store}"
        delay = max(2, settings.seconds(6))
        yield f"{store} scattered", label, partial(sizes.scattered_read, store, count, delay)
    count = settings.scaled(1_000_000)
    label = f"Stored size of {count:,} dedup ids on postgres"
    yield "postgres dedup-size", label, partial(sizes.stored_ids, count)
    count = settings.scaled(70, least=2)
    for store in STORES:
        both = cache(partial(sizes.letters_memory, store, count))
        for work in ("list", "redrive"):
            label = f"Peak memory to {work} {count} letters of 16 MiB on {store}"
            yield f"{store} letters", label, partial(one_of, both, work)


def one_of(rows: Callable[[], dict[str, list[str]]], name: str) -> list[str]:
    return rows()[name]
