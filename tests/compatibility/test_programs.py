"""The programs that the release documented run against today's code, and print the same."""

import pytest
from cli_support import Cli
from runner import release
from runner.documents import CSV_EXAMPLES, CSV_OUTPUT, Program, programs, run

DOCUMENTED = [
    pytest.param(program, id=f"{page}:{program.line}")
    for page, text in release.files("*.md").items()
    for program in programs(text)
]


def test_every_language_has_programs():
    assert {case.values[0].language for case in DOCUMENTED} == {"python", "js", "java", "rust"}


@pytest.mark.parametrize("program", DOCUMENTED)
def test_program(program, tmp_path):
    output = run(program, tmp_path)
    assert program.output in (None, output), output


@pytest.mark.parametrize("language", CSV_EXAMPLES)
def test_example(language, tmp_path):
    source = release.read(f"examples/csv/{CSV_EXAMPLES[language]}")
    assert run(Program(1, language, source, None), tmp_path).splitlines() == CSV_OUTPUT


@pytest.mark.parametrize("page", ["docs/cli.md", "docs/operations.md"])
def test_the_command(page, tmp_path):
    Cli(tmp_path).follow(release.read(page))


def test_other_output_of_the_command_is_noticed(tmp_path):
    page = release.read("docs/cli.md").replace("Published 2 messages.", "Sent 2 messages.")
    with pytest.raises(AssertionError, match="Published 2 messages"):
        Cli(tmp_path).follow(page)
