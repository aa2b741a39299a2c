"""The rules touch nothing outside their arguments, and the engine's files form no cycle."""

import graphlib
import re
from pathlib import Path

import pytest
from rust_source import import_graph, modules, paths

CORE = Path(__file__).resolve().parents[2] / "core"
IMPURE_PATH = re.compile(
    r"std::(env|fs|io|net|os|process|thread|time::Instant|time::SystemTime::now|\*|time::\*)(::|$)"
)
IMPURE_CALL = re.compile(
    r"\b(?:thread_local!|e?print(?:ln)?!|dbg!|elapsed\(|extern\b"
    r"|(?:Timestamp|Zoned)::now|TimeZone::(?:system|try_system|get)\b|tz::db\b)"
)


def impurities(code):
    named = ("::".join(path) for path in paths(code))
    return [*filter(IMPURE_PATH.match, named), *IMPURE_CALL.findall(code)]


def cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " imports ".join("::".join(module) or "lib" for module in reversed(error.args[1]))
    return None


def test_the_rules_use_no_clock_thread_file_or_socket():
    files = modules(CORE / "rules/src")
    assert ("delivery", "lease") in files
    assert [(name, found) for name, code in files.items() for found in impurities(code)] == []


@pytest.mark.parametrize(
    "code",
    [
        "use std::time::{Duration, Instant};",
        "use std::time::SystemTime as Time; fn f() { Time::now(); }",
        "use std::{fmt, net::{self}};",
        "fn f() { std::thread::yield_now() }",
        "fn f() { UNIX_EPOCH.elapsed(); }",
    ],
)
def test_such_a_use_is_noticed(code):
    assert impurities(code)


def test_the_engines_files_import_each_other_in_no_cycle():
    graph = import_graph(CORE / "engine/src")
    assert sum(map(len, graph.values())) > len(graph) > 0
    assert cycle(graph) is None


def test_the_engines_top_modules_import_each_other_in_no_cycle():
    graph = {}
    for module, needs in import_graph(CORE / "engine/src").items():
        graph.setdefault(module[:1], set()).update({need[:1] for need in needs} - {module[:1]})
    assert cycle(graph) is None


@pytest.mark.parametrize(
    ("code", "is_cycle"),
    [
        ("use crate::a::A;", True),
        ("use crate::{b, a::{self}};", True),
        ("use super::super::Renamed;", True),
        ("fn f() { crate::a::A::new(); }", True),
        ("use crate::Foreign;", False),
        ("// See crate::a::A.", False),
        ("#[cfg(test)]\nmod tests {\n    use crate::a::A;\n}", False),
    ],
)
def test_a_cycle_is_noticed(code, is_cycle, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "lib.rs").write_text("pub use a::A as Renamed; pub use other::Foreign;")
    (tmp_path / "a.rs").write_text("use crate::b::B; pub struct A;")
    (tmp_path / "b/mod.rs").write_text("pub use self::inner::B;")
    (tmp_path / "b/inner.rs").write_text(f"pub struct B;\n{code}")
    assert bool(cycle(import_graph(tmp_path))) == is_cycle
