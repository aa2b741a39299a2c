"""Markdown tables of results: measuring their rows, reading them back and merging them."""

import multiprocessing
import re
import signal
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

FAILED = "**failed**"


@dataclass(frozen=True)
class Job:
    """One row, not yet measured. `measure` gives the cells after the label."""

    title: str
    header: list[str]
    label: str
    measure: Callable[[], list[str]]
    # A row that hangs must not hold up the rest of the run.
    limit_seconds: float = 240


@dataclass
class Table:
    header: list[str]
    rows: dict[str, list[str]] = field(default_factory=dict)


# By title.
Tables = dict[str, Table]


def verdict(goal: str, met: bool) -> str:
    return goal if met else f"**{goal}: missed**"


def measured(job: Job) -> list[str]:
    """The row's cells. If it raises or hangs, the first of them says so."""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(int(job.limit_seconds))
    try:
        return job.measure()
    except Exception as error:
        traceback.print_exc()
        # The name alone, because a message can hold a URL or a path.
        return [f"{FAILED} ({type(error).__name__})", *[""] * (len(job.header) - 2)]
    finally:
        signal.alarm(0)


def give_up(*_: object) -> None:
    # A pool waits for its processes as it closes.
    for child in multiprocessing.active_children():
        child.kill()
    raise TimeoutError("the row took too long")


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def heading(title: str, header: list[str]) -> str:
    return f"\n## {title}\n\n{line(header)}|---|{'--:|' * (len(header) - 1)}\n"


def render(tables: Tables) -> str:
    return "".join(
        heading(title, table.header)
        + "".join(line([label, *cells]) for label, cells in table.rows.items())
        for title, table in tables.items()
    )


def parse(text: str) -> Tables:
    tables = {}
    for title, body in re.findall(r"## (.*)\n\n((?:\|.*\n)+)", text):
        header, _, *rows = (
            [cell.strip() for cell in each.split("|")[1:-1]] for each in body.splitlines()
        )
        tables[title] = Table(header, {label: cells for label, *cells in rows})
    return tables


def merge(old: Tables, new: Tables) -> Tables:
    """Old rows keep their places. They go only if their table's columns have changed."""
    tables = dict(old)
    for title, table in new.items():
        kept = old[title].rows if title in old and old[title].header == table.header else {}
        tables[title] = Table(table.header, kept | table.rows)
    return tables
