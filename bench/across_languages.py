"""The batch and `consume` rows from each language, by the programs in languages/.

Each takes a URL, a durability and a count. It warms up, then prints three rates.
"""

import subprocess
import sys
from collections.abc import Iterator
from statistics import median

from common import BATCH, Settings, print_table, verdict
from places import MATCHED_DURABILITY, ROOT, STORES, fresh_place

COUNT = 50_000
WORK = ("publish 100 at a time", "lease 100, ack as a batch", "`consume`")
# A language, the one it is held against, and the share of that rate to reach.
GOALS = (("Node", "Python", 0.8), ("Java", "Python", 0.8), ("Python", "Rust", 0.6))


def commands(profile: str) -> dict[str, list[str]]:
    classpath = f"{ROOT}/sdks/java/target/ackline.jar:{ROOT}/target/bench-classes"
    return {
        "Rust": [f"{ROOT}/target/{profile}/ackline-bench"],
        "Python": [sys.executable, f"{ROOT}/bench/languages/rates.py"],
        "Node": ["node", f"{ROOT}/bench/languages/rates.mjs"],
        "Java": ["java", "-cp", classpath, "Rates"],
    }


def run(settings: Settings) -> None:
    ratios = [f"{language} / {base}" for language, base, _ in GOALS]
    print_table(
        "From each language (messages a second)",
        ["Work", *commands(settings.profile), *ratios],
        (
            row
            for store in STORES
            if settings.wants("languages", store)
            for row in table_rows(store, settings)
        ),
    )


def table_rows(store: str, settings: Settings) -> Iterator[list[str]]:
    count = settings.scaled(COUNT) // BATCH * BATCH
    programs = commands(settings.profile)
    rounds = [
        {language: rates(command, store, count) for language, command in programs.items()}
        for _ in range(settings.rounds)
    ]
    for index, work in enumerate(WORK):
        row = [f"{store}, {work}"]
        row += [f"{median(each[name][index] for each in rounds):,.0f}" for name in programs]
        for language, base, goal in GOALS:
            ratio = median(each[language][index] / each[base][index] for each in rounds)
            # Against Rust only the batch rows have a goal: a Python handler call has a fixed cost.
            exempt = base == "Rust" and work == "`consume`"
            row.append(verdict(f"{ratio:.2f}", exempt or ratio >= goal))
        yield row


def rates(command: list[str], store: str, count: int) -> list[float]:
    with fresh_place(store) as place:
        arguments = [place.url, MATCHED_DURABILITY[store], str(count)]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[-1]} failed on {store}:\n{done.stderr}")
    return [float(rate) for rate in done.stdout.split()]
