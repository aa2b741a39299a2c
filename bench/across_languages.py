"""The batch and `consume` rows from each language, by the programs in languages/.

Each makes the same calls in passes, on a new topic each time, and prints three rates a pass. It
compares every payload with the one sent and keeps none, so that no row measures a garbage collector
copying the benchmark's own data. The first passes let the JIT compilers finish and the heaps grow.
A round's figure is the median of the other passes.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import median

from common import BATCH, Settings
from places import MATCHED_DURABILITY, ROOT, STORES, fresh_place
from tables import Job, verdict

# Messages in a pass.
COUNTS = {"sqlite": 50_000, "postgres": 30_000, "redis": 40_000}
WARM_UP_PASSES = 5
MEASURED_PASSES = 5
WORK = ("publish 100 at a time", "lease 100, ack as a batch", "`consume`")
# A language, the one it is held against, and the share of that rate to reach.
GOALS = (("Node", "Python", 0.8), ("Java", "Python", 0.8), ("Python", "Rust", 0.6))

# For each round, each language's rate at each work.
Rounds = list[dict[str, list[float]]]


def commands(profile: str) -> dict[str, list[str]]:
    classpath = f"{ROOT}/sdks/java/target/ackline.jar:{ROOT}/target/bench-classes"
    return {
        "Rust": [f"{ROOT}/target/{profile}/ackline-bench"],
        "Python": [sys.executable, f"{ROOT}/bench/languages/rates.py"],
        "Node": ["node", f"{ROOT}/bench/languages/rates.mjs"],
        "Java": ["java", "-cp", classpath, "Rates"],
    }


def jobs(settings: Settings) -> Iterator[Job]:
    ratios = [f"{language} / {base}" for language, base, _ in GOALS]
    header = ["Work", *commands(settings.profile), *ratios]
    for store in STORES:
        if settings.wants("languages", store):
            # One set of runs gives all of a store's rows.
            rounds = cache(partial(run_rounds, store, settings))
            for index, work in enumerate(WORK):
                cells = partial(table_row, rounds, index)
                yield Job(
                    "From each language (messages a second)", header, f"{store}, {work}", cells
                )


def run_rounds(store: str, settings: Settings) -> Rounds:
    count = settings.scaled(COUNTS[store]) // BATCH * BATCH
    programs = commands(settings.profile)
    return [
        {language: rates(command, store, count) for language, command in programs.items()}
        for _ in range(settings.rounds)
    ]


def table_row(measure: Callable[[], Rounds], index: int) -> list[str]:
    rounds = measure()
    row = [f"{median(each[name][index] for each in rounds):,.0f}" for name in rounds[0]]
    for language, base, goal in GOALS:
        ratio = median(each[language][index] / each[base][index] for each in rounds)
        # Against Rust only the batch rows have a goal: a Python handler call has a fixed cost.
        exempt = base == "Rust" and WORK[index] == "`consume`"
        row.append(verdict(f"{ratio:.2f}", exempt or ratio >= goal))
    return row


def rates(command: list[str], store: str, count: int) -> list[float]:
    with fresh_place(store) as place:
        passes = WARM_UP_PASSES + MEASURED_PASSES
        arguments = [place.url, MATCHED_DURABILITY[store], str(count), str(passes)]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[-1]} failed on {store}:\n{done.stderr}")
    measured = [line.split() for line in done.stdout.splitlines()[WARM_UP_PASSES:]]
    return [median(map(float, work)) for work in zip(*measured, strict=True)]
