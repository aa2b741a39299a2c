import os

import pytest
from harness.faults import KINDS
from harness.outcome import run_and_judge
from harness.shop import ShopRun
from harness.trial import Size

SEED = int(os.environ.get("CHAOS_SEED", "1"))
# The slowest come first, so that they overlap with the rest.
MESSAGES = {"kafka": 2000, "sqs": 300, "postgres": 4000, "redis": 4000, "sqlite": 4000}
NEEDS_SERVER = pytest.mark.needs_server


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "sqlite" else NEEDS_SERVER) for name in MESSAGES],
)
def test_promises_hold_under_every_kind_of_fault(name):
    size = Size(MESSAGES[name], faults=len(KINDS[name]), seconds=12)
    outcome = run_and_judge(name, size, SEED, judges_growth=False)
    print(f"Seed {SEED}: {dict(outcome.figures)}")
    if outcome.problems:
        pytest.fail("\n".join(outcome.problems), pytrace=False)


@NEEDS_SERVER
def test_each_committed_order_gets_one_invoice(tmp_path):
    run = ShopRun("sqlite-to-redis", 5, SEED, tmp_path)
    problems = run.problems()
    print(f"Seed {SEED}: {dict(run.figures)}")
    assert problems == []
