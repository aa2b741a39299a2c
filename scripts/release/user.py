"""Somebody who follows the docs in an empty folder, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from checkout import ROOT, VERSION


class Failed(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what} is {found!r}, and should be {wanted!r}")


def block(page: str, heading: str, language: str) -> str:
    """The first code block in that language after the heading."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    found = re.search(rf"^#+ {heading}$.*?^```{language}\n(.*?)^```", text, re.M | re.S)
    if not found:
        raise Failed(f"docs/{page} has no {language} block under {heading!r}")
    return found[1]


def install_command(heading: str) -> str:
    return block("install.md", heading, "sh").strip()


class User:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        inherited = ("ACKLINE_URL", "PYTHONPATH", "NODE_PATH", "CLASSPATH", "MAKEFLAGS")
        self.environment = {name: os.environ[name] for name in os.environ if name not in inherited}
        self.environment["ACKLINE"] = ROOT.as_posix()

    def run(self, script: str) -> str:
        """What it printed."""
        done = subprocess.run(
            [shutil.which("bash") or "bash", "-eo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise Failed(f"{script}\nexited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, "utf-8")

    def put_on_path(self, folder: str) -> None:
        self.environment["PATH"] = f"{self.folder / folder}{os.pathsep}{self.environment['PATH']}"

    def enter_virtual_environment(self) -> None:
        self.run(f"'{sys.executable}' -m venv venv")
        self.put_on_path("venv/Scripts" if os.name == "nt" else "venv/bin")

    def expect_quick_start(self, page: str, script: str) -> None:
        wanted = block(page, "Quick start", "text")
        expect(f"the output of the quick start in {page}", self.run(script), wanted)
        for database in self.folder.glob("*.db*"):
            database.unlink()

    def expect_command(self, command: str) -> None:
        expect("the version", self.run(f"{command} --version"), f"ackline {VERSION}\n")
        self.run(f"{command} subscribe orders audit; echo teapot | {command} publish orders")
        consumed = self.run(f"{command} consume orders audit --exit-on-empty")
        expect("what the command consumed", consumed, "teapot\n")
        for database in self.folder.glob("*.db*"):
            database.unlink()
