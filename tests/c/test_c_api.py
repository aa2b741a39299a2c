"""The C API, through programs that are built against the header."""

import re
from pathlib import Path

import pytest
from c_support import HEADER, LIBRARIES, ROOT, RUNNER, build, case_names, quick_start, run
from runner.project import fresh_url, server_urls, store_of
from runner.proxy import losing_reply_to

import ackline

CASES = Path(__file__).with_name("cases.c")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return build(CASES, tmp_path_factory.mktemp("cases"))


@pytest.mark.parametrize("name", case_names(CASES.read_text()))
def test_case(cases, name, tmp_path, monkeypatch):
    # Otherwise a waiting lease looks again by itself, which would hide a wake-up that never came.
    monkeypatch.setenv("ACKLINE_TEST_NO_RECHECK", "1")
    run(*RUNNER, cases, name, folder=tmp_path)


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")], ids=str)
def test_the_quick_start_prints_what_the_page_says(compiler, tmp_path):
    source, output = quick_start((ROOT / "docs/c.md").read_text())
    (tmp_path / "orders.c").write_text(source)
    assert run(*RUNNER, build(tmp_path / "orders.c", tmp_path, compiler), folder=tmp_path) == output


@pytest.mark.needs_server
def test_an_error_says_when_a_write_may_have_been_applied(tmp_path):
    program = build(CASES.with_name("lost_reply.c"), tmp_path)
    server = next(url for url in server_urls() if store_of(url) == "redis")
    with losing_reply_to("in doubt", fresh_url(server, tmp_path)) as url:
        assert run(*RUNNER, program, url, "in doubt") == "retryable=1 maybe_applied=1\n"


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
