"""Reads which files of a Rust crate import which."""

import re
from pathlib import Path

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S
)
# rustfmt puts the brace that closes a top-level module at the start of a line.
TEST_MODULE = re.compile(r"^#\[cfg\(test\)]\nmod \w+ \{$.*?^}", re.M | re.S)
USE = re.compile(r"\buse\s+([^;<]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def modules(folder: Path) -> dict[tuple[str, ...], str]:
    """Each file's code by its module's path, without tests, comments and strings."""
    found = {}
    for file in folder.rglob("*.rs"):
        parts = file.relative_to(folder).with_suffix("").parts
        if "tests" not in parts:
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            found[module] = TEST_MODULE.sub("", NOT_CODE.sub("", file.read_text("utf-8")))
    return found


def uses(code):
    """The name and the path of everything that a `use` brings in."""
    for tree in USE.findall(code):
        path, starts, name = [], [0], None
        tokens = iter(re.findall(r"\w+|[*{},]", tree + ","))
        for token in tokens:
            if token == "{":
                starts.append(len(path))
            elif token == "as":
                name = next(tokens)
            elif token not in ",}":
                path.append(token)
            else:
                if len(path) > starts[-1]:
                    whole = path[:-1] if path[-1] == "self" else path
                    yield name or whole[-1], tuple(whole)
                if token == "}":
                    starts.pop()
                del path[starts[-1] :]
                name = None


def paths(code):
    """What it imports, and the paths that it writes out, with imported names expanded."""
    imported = list(uses(code))
    known = dict(imported)
    written = (path.split("::") for path in PATH.findall(USE.sub("", code)))
    expanded = {(*known.get(first, [first]), *rest) for first, *rest in written}
    return {path for _, path in imported} | expanded


def import_graph(folder):
    """For each module, those whose items it names. A re-export counts for the defining file."""
    code = modules(folder)
    imports = {module: dict(uses(text)) for module, text in code.items()}

    def owner(module, path, seen=()):
        """`None` for an item of another crate."""
        first, *rest = path
        if first in ("crate", "super", "self"):
            module = {"crate": (), "super": module[:-1], "self": module}[first]
        elif (*module, first) in code:
            module = (*module, first)
        elif first in imports[module] and (module, first) not in seen:
            target = imports[module][first]
            is_local = target[0] in ("crate", "super", "self") or (*module, target[0]) in code
            return owner(module, (*target, *rest), (*seen, (module, first))) if is_local else None
        else:
            return module
        return owner(module, rest, seen) if rest else module

    return {
        module: {owner(module, path) for path in paths(text)} - {None, module}
        for module, text in code.items()
    }
