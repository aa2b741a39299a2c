"""tsc accepts today's package wherever the released declarations were expected."""

import itertools
import json
import re
import subprocess

import pytest
from runner.project import ROOT

SDK = ROOT / "sdks/node"
CLASS = re.compile(r"^export declare (abstract )?class (\w+)(.*\n)((?:    .*\n)*)}", re.M)
METHOD = re.compile(
    r"^    ((?:static )?(?!constructor)\w+)([(<].*?;)\n(?=    [^ }]|\Z)", re.M | re.S
)
NAMES_OF_TEXTS = re.compile(r'^export type (\w+)( = "\w+"(?: \| "\w+")*;)', re.M)


def tsc(folder, *arguments):
    command = [SDK / "node_modules/.bin/tsc", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def as_properties(members):
    """TypeScript lets a method's parameters narrow, but not those of a property's function."""
    overloads = itertools.groupby(METHOD.findall(members), key=lambda method: method[0])
    properties = (f"{name}: {{ {' '.join(s for _, s in group)} }};\n" for name, group in overloads)
    return METHOD.sub("", members).replace("#private;", "") + "".join(properties)


def with_checks(declarations):
    """Turns a released module into one that compiles only if today's package can stand for it.

    Classes and unions of texts may grow, so signatures use today's, and the released ones are
    compared under the name `Old...`. Interfaces stay as they were released.
    """

    def check_class(match):
        abstract, name, heading, members = match.groups(default="")
        return f"""import {{ {name} }} from "today"; export {{ {name} }};
            declare {abstract}class Old{name}{heading}{as_properties(members)}}}
            {name} satisfies typeof Old{name};"""

    def check_texts(match):
        name, texts = match.groups()
        return f"""import type {{ {name} }} from "today"; export type {{ {name} }};
            type Old{name}{texts} null! as Old{name} satisfies {name};"""

    lines = ['import * as today from "today";']
    lines.append(NAMES_OF_TEXTS.sub(check_texts, CLASS.sub(check_class, declarations)))
    for name in re.findall(r"^export declare function (\w+)", declarations, re.M):
        lines.append(f"today.{name} satisfies typeof {name};")
    for name in re.findall(r"^export interface (\w+)", declarations, re.M):
        lines.append(f"null! as keyof {name} satisfies keyof today.{name};")
        if name.endswith("Options"):
            lines.append(f"null! as {name} satisfies today.{name};")
    return "\n".join(lines)


def compare_declarations(released):
    package = released / "sdks/node"
    (package / "node_modules").mkdir()
    (package / "node_modules/@types").symlink_to(SDK / "node_modules/@types")
    (package / "node_modules/today").symlink_to(SDK)
    tsc(package, "--emitDeclarationOnly", "--noCheck", "--removeComments")
    index = (package / "lib/index.d.ts").read_text()
    (package / "check").mkdir()
    for module in re.findall(r'from "./(\w+).js"', index):
        declarations = (package / f"lib/{module}.d.ts").read_text()
        (package / f"check/{module}.ts").write_text(with_checks(declarations))
    types = ", ".join(re.findall(r"type (?:{ )?(\w+)", index))
    (package / "check/index.ts").write_text(f'export type {{ {types} }} from "today";')
    options = {"rootDir": ".", "noEmit": True, "noImplicitOverride": False}
    settings = {"extends": "../tsconfig.json", "compilerOptions": options, "include": ["."]}
    (package / "check/tsconfig.json").write_text(json.dumps(settings))
    tsc(package / "check")


def test_the_package_has_the_released_declarations(released):
    compare_declarations(released)


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("offsets.ts", "  revoke(", "  gone(): void {}\n  revoke(", "'gone' is missing"),
        ("offsets.ts", "revoke(partition: number", "revoke(partition: number | 9n", "9n"),
        ("options.ts", "StopOptions {", "StopOptions { gone?: number;", "keyof StopOptions"),
        ("reports.ts", '"blocked"', '"blocked" | "gone"', "OldPendingState"),
    ],
)
def test_a_break_is_noticed(released, pretend, file, old, new, complaint):
    pretend(f"sdks/node/src/{file}", old, new)
    with pytest.raises(AssertionError, match=f"(?s)satisfy.*{complaint}|{complaint}.*satisfy"):
        compare_declarations(released)


def test_the_released_typed_programs_compile(released):
    package = released / "sdks/node"
    # With its manifest, the released package would resolve "ackline" to itself.
    (package / "package.json").unlink()
    (package / "node_modules").mkdir()
    (package / "node_modules/ackline").symlink_to(SDK)
    tsc(package / "test/types")
