"""Programs built with the released header run on today's library, and build with today's header."""

import re
import subprocess

import pytest
from c_support import HEADER, build, case_names, quick_start, run
from runner import release

RELEASED_HEADER = "bindings-c/include/ackline.h"


def compare_headers(released):
    """The compiler refuses a function that is missing, or declared again with another type."""
    text = re.sub(r"/\*.*?\*/", "", (released / RELEASED_HEADER).read_text(), flags=re.S)
    functions = re.findall(r"^(\w[^;(){}#]*\b(ackline_\w+)\([^;]*;)", text, re.M)
    constants = re.findall(r"\b(ACKLINE_\w+) (?:= )?(\d+)", text)
    assert {name for _, name in functions} == set(re.findall(r"\b(ackline_\w+)\(", text))
    assert {name for name, _ in constants} == set(re.findall(r"ACKLINE_\w\w+", text))
    lines = [
        "#include <ackline.h>",
        *(f'_Static_assert({name} == {value}, "{name}");' for name, value in constants),
        *(f'_Static_assert(sizeof &{name}, "");\n{prototype}' for prototype, name in functions),
    ]
    command = ["cc", "-std=c11", "-fsyntax-only", "-Werror", f"-I{HEADER.parent}", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_header_has_every_released_function_and_constant(released):
    compare_headers(released)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("ackline_client_close(", "ackline_client_shut(", "ackline_client_shut"),
        ("int64_t timeout_ms", "int32_t timeout_ms", "conflicting types"),
        ("ACKLINE_CODE_CLOSED = 9", "ACKLINE_CODE_CLOSED = 11", "ACKLINE_CODE_CLOSED"),
    ],
)
def test_a_break_is_noticed(released, pretend, old, new, complaint):
    pretend(RELEASED_HEADER, old, new)
    with pytest.raises(AssertionError, match=complaint):
        compare_headers(released)


@pytest.mark.parametrize("name", case_names(release.read("tests/c/cases.c")))
def test_a_case_built_with_the_released_header(name, released, tmp_path):
    program = build(released / "tests/c/cases.c", tmp_path, header=released / RELEASED_HEADER)
    run(program, name, folder=tmp_path)


def test_the_released_quick_start(tmp_path):
    source, output = quick_start(release.read("docs/c.md"))
    (tmp_path / "orders.c").write_text(source)
    assert run(build(tmp_path / "orders.c", tmp_path), folder=tmp_path) == output
