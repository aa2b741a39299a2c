"""The programs in examples/ do what they say."""

import re

import pytest
from runner.documents import CSV_EXAMPLES, CSV_OUTPUT, Program, output_of, run
from runner.project import PYTHON, ROOT

pytestmark = pytest.mark.xdist_group("documents")


def test_the_demo_loses_nothing_to_a_killed_worker_or_a_poison_order(tmp_path):
    output = output_of([PYTHON, str(ROOT / "examples/demo/demo.py")], tmp_path)
    summary = dict(re.findall(r"^(\w[\w ]*?)  +(.*)$", output, re.MULTILINE))
    assert summary["Published"] == "200"
    assert summary["Billed"].startswith("199 ")
    assert summary["Lost"] == "0"
    assert re.match(
        r'order 13, after \d attempts: .*"many" is not a number', summary["Dead letter"]
    )
    killed, rescuer = re.findall(r"(?:node|java)-\d", summary["Killed"])
    assert killed != rescuer
    for language in ("node", "java"):
        assert sum(map(int, re.findall(rf"{language}-\d (\d+)", summary["Billed"]))) > 0


@pytest.mark.parametrize("language", CSV_EXAMPLES)
def test_csv_files_become_batched_writes(language, tmp_path):
    source = (ROOT / "examples/csv" / CSV_EXAMPLES[language]).read_text()
    assert run(Program(1, language, source, None), tmp_path).splitlines() == CSV_OUTPUT
