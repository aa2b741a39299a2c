"""Judges a run: the checker's findings, and whether the run did enough to mean anything."""

import gc
import shutil
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from . import footprint
from .checker import check
from .crew import LANGUAGES
from .faults import KINDS
from .history import History
from .promises import PROMISES
from .trial import Trial

EXAMPLES = 3


@dataclass
class Outcome:
    name: str
    problems: list[str] = field(default_factory=list)
    figures: Counter = field(default_factory=Counter)
    footprints: dict = field(default_factory=dict)


def run_and_judge(name, size, seed, judges_growth):
    """The folder of a run that fails is kept."""
    folder = Path(tempfile.mkdtemp(prefix=f"ackline-chaos-{name}-"))
    outcome = Outcome(f"{name}-migration" if size.release else name)
    trial, began = Trial(name, size, seed, folder), time.monotonic()
    try:
        trial.run()
    except Exception:
        outcome.problems.append(traceback.format_exc())
    else:
        judge(outcome, name, folder, size)
    outcome.figures["seconds"] = round(time.monotonic() - began)
    for language, samples in trial.footprints.items():
        outcome.footprints[language] = footprint.early_and_late(samples)
        if judges_growth:
            outcome.problems += [f"{language}: {each}" for each in footprint.growth(samples)]
    if outcome.problems:
        outcome.problems.append(f"The seed was {seed}. The history and logs are in {folder}.")
    else:
        shutil.rmtree(folder)
    return outcome


def judge(outcome, name, folder, size):
    # The collector would walk millions of objects again and again, and find no cycle.
    gc.disable()
    try:
        history = History.load(folder)
        outcome.figures = count(history)
        outcome.problems += shortfalls(name, outcome.figures, size)
        outcome.problems += summarise(check(history, PROMISES[name]))
    finally:
        gc.enable()


def count(history):
    figures = Counter()
    for call in history.publishes:
        if call.results is None:
            figures["unknown publishes"] += 1
        elif call.results[0] == "1":
            figures["relays" if call.verb else "messages"] += 1 if call.verb else len(call.names)
            figures[f"{call.worker.language} publishes"] += 1
            figures["repeated publishes"] += len(call.ids) > 1
    figures["delays"] = sum(bool(each.delay) for each in history.published.values())
    for deliveries in history.deliveries.values():
        total = sum(map(len, deliveries.values()))
        figures.update(deliveries=total, redeliveries=total - len(deliveries))
        for delivery in (delivery for own in deliveries.values() for delivery in own):
            lease, language = delivery.lease, delivery.lease.worker.language
            figures[language + (" leases" if lease.asked else " handlers")] += 1
            if lease.key_batch > 1:
                figures[f"{language} handlers with key_batch"] += 1
            if delivery.extend:
                figures["extensions"] += 1
    figures["dead letters"] = sum(map(len, history.letters.values()))
    figures.update(fault.kind for fault in history.faults if fault.has_hit)
    figures["faults"] = sum(fault.has_hit for fault in history.faults)
    return figures


def shortfalls(name, figures, size):
    work = [f"{each} {what}" for each in LANGUAGES for what in ("publishes", "leases", "handlers")]
    if PROMISES[name].exact_state:
        work += [f"{each} handlers with key_batch" for each in LANGUAGES]
        work += ["relays", "repeated publishes", "delays", "extensions"]
    if size.release:
        work.append("kill-opener")
    least = dict.fromkeys([*work, *KINDS[name], "redeliveries", "dead letters"], 1)
    least |= {"messages": size.messages + size.backlog, "faults": size.faults}
    return [
        f"The run did too little: {figures[what]} {what}, not {needed}."
        for what, needed in least.items()
        if figures[what] < needed
    ]


def summarise(violations):
    by_kind = {}
    for kind, detail in violations:
        by_kind.setdefault(kind, []).append(detail)
    return [
        "\n  ".join([f"{len(details)} times {kind}:", *details[:EXAMPLES]])
        for kind, details in by_kind.items()
    ]
