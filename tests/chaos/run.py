"""The long run, behind `make chaos`. Prints its figures as Markdown."""

import argparse
import math
import random
import sys
from concurrent.futures import ProcessPoolExecutor

from harness.crew import LANGUAGES
from harness.outcome import run_and_judge
from harness.trial import Size

SECONDS = 540
FULL = {
    "sqlite": (1_000_000, 200),
    "postgres": (1_000_000, 200),
    "redis": (1_000_000, 200),
    "kafka": (200_000, 50),
    "sqs": (5_000, 20),
}
COLUMNS = (
    *("messages", "faults", "deliveries", "redeliveries", "dead letters"),
    *("relays", "unknown publishes", "seconds"),
)


def print_table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def report(outcomes):
    def figures(outcome):
        numbers = [f"{outcome.figures[column]:,}" for column in COLUMNS]
        return [outcome.name, *numbers, "FAILED" if outcome.problems else "passed"]

    def footprints(outcome):
        pairs = (zip(*outcome.footprints.get(each, ()), strict=True) for each in LANGUAGES)
        cells = (", ".join(f"{early:.0f} → {late:.0f}" for early, late in each) for each in pairs)
        return [outcome.name, *cells]

    print_table(["Back end", *map(str.capitalize, COLUMNS), "Result"], map(figures, outcomes))
    header = ["MiB, threads, descriptors", *map(str.capitalize, LANGUAGES)]
    print_table(header, map(footprints, outcomes))
    for outcome in outcomes:
        for problem in outcome.problems:
            print(f"\n{outcome.name}: {problem}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="BACK_END", help=", ".join(FULL))
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--scale", type=float, default=1, help="a fraction of the full size")
    options = parser.parse_args()
    names, scale = options.names or list(FULL), options.scale
    if unknown := set(names) - set(FULL):
        parser.error(f"there is no back end {min(unknown)!r}; choose from {', '.join(FULL)}")
    if not 0 < scale < math.inf:
        parser.error("the scale must be above 0")
    print(f"Seed {options.seed}, for {SECONDS * scale / 60 + 1:.0f} minutes or more.", flush=True)
    with ProcessPoolExecutor(len(names)) as pool:
        runs = []
        for name in names:
            size = Size(*(math.ceil(figure * scale) for figure in FULL[name]), SECONDS * scale)
            runs.append(pool.submit(run_and_judge, name, size, options.seed, judges_growth=True))
        outcomes = [run.result() for run in runs]
    report(outcomes)
    return any(outcome.problems for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
