"""Whether more workers ever lower a subscription's rate."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, product

from common import Settings
from loads import Consuming, consume_rate, fresh_target
from places import SERVERS, STORES
from tables import Job, verdict

WORKERS = (1, 4, 16, 50)
CONCURRENCY = 10
HANDLER_SECONDS = 0.01
# Each worker opens connections and starts threads, and all share the machine.
WARM_UP_SECONDS = {1: 0.5, 4: 0.5, 16: 1.5, 50: 3.5}
SECONDS = 1
KEYS = 1000
ONE_IN_FIVE = 5
GOAL = 0.3


def jobs(settings: Settings) -> Iterator[Job]:
    title = "Messages a second by number of workers, with ten 10 ms handlers in each"
    header = ["Work", *map(str, WORKERS), "Worst drop", "Goal"]
    for store, is_far, keys, failing in product(STORES, (False, True), (0, KEYS), (0, ONE_IN_FIVE)):
        words = [
            store,
            "far" if is_far else "near",
            "ordered" if keys else "plain",
            "failing" if failing else "succeeding",
        ]
        if (store in SERVERS or not is_far) and settings.wants("scaling", *words):
            cells = partial(table_row, settings, store, is_far, keys, failing)
            yield Job(title, header, ", ".join(words), cells)


def table_row(settings: Settings, store: str, is_far: bool, keys: int, failing: int) -> list[str]:
    def rate(workers: int) -> float:
        warm_up = WARM_UP_SECONDS[workers]
        with fresh_target(settings, store, is_far, SECONDS) as target:
            # As many as the handlers could finish if nothing else took any time.
            most = workers * CONCURRENCY / HANDLER_SECONDS * (warm_up + target.seconds)
            shape = Consuming(
                backlog=int(most) + KEYS,
                keys=keys,
                failing=failing,
                processes=workers,
                concurrency=CONCURRENCY,
                handler_seconds=HANDLER_SECONDS,
                warm_up=warm_up,
            )
            return consume_rate(shape, target)

    rates = [rate(workers) for workers in WORKERS]
    drop = worst_drop(rates)
    cells = [f"{each:,.0f}" for each in rates]
    return [*cells, f"{drop:.0%}", verdict(f"{GOAL:.0%}", drop <= GOAL)]


def worst_drop(rates: list[float]) -> float:
    """From any number of workers to any larger one. A rate of nothing has lost everything."""
    return max(0, *(1 - more / fewer if fewer else 1 for fewer, more in combinations(rates, 2)))
