"""Builds C programs against the header and the library, and runs them."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import ackline

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ROOT / "target" / os.environ.get("ACKLINE_PROFILE", "debug")
HEADER = ROOT / "bindings-c/include/ackline.h"
CASES = Path(__file__).with_name("cases.c")
# For example ACKLINE_C_RUNNER='valgrind --leak-check=full --error-exitcode=1'.
RUNNER = os.environ.get("ACKLINE_C_RUNNER", "").split()


def run(*command, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "ACKLINE_URL"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def build(source, folder, compiler=("cc", "-std=c99")):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]
    link = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lackline_c", "-pthread"]
    run(*compiler, *strict, f"-I{HEADER.parent}", source, *link, "-o", folder / "program")
    return folder / "program"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return build(CASES, tmp_path_factory.mktemp("cases"))


@pytest.mark.parametrize("name", re.findall(r"^    CASE\((\w+)\),", CASES.read_text(), re.M))
def test_case(cases, name, tmp_path):
    run(*RUNNER, cases, name, folder=tmp_path)


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")], ids=str)
def test_the_quick_start_prints_what_the_page_says(compiler, tmp_path):
    page = (ROOT / "docs/c.md").read_text()
    source, output = re.search(r"```c\n(.*?)```\s+```text\n(.*?)```", page, re.S).groups()
    (tmp_path / "orders.c").write_text(source)
    assert run(*RUNNER, build(tmp_path / "orders.c", tmp_path, compiler), folder=tmp_path) == output


def test_the_library_exports_the_header_and_nothing_else():
    symbols = run("nm", "--dynamic", "--defined-only", LIBRARIES / "libackline_c.so")
    exported = {line.split()[-1] for line in symbols.splitlines()}
    assert exported == set(re.findall(r"\b(ackline_\w+)\(", HEADER.read_text()))


def test_the_header_has_the_error_codes_of_the_other_languages():
    codes = {error.code for error in ackline.AcklineError.__subclasses__()}
    assert set(re.findall(r"ackline_code_(\w+) =", HEADER.read_text().lower())) == {"ok", *codes}


def test_the_library_has_the_version_of_the_others(tmp_path):
    source = "#include <ackline.h>\n#include <stdio.h>\nint main(void) { puts(ackline_version()); }"
    (tmp_path / "version.c").write_text(source)
    assert run(build(tmp_path / "version.c", tmp_path)).strip() == ackline.__version__
