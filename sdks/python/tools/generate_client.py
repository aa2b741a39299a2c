"""Writes the blocking client from the asyncio one. Run it after editing `aio/_client.py`.

One class cannot serve both. Editors, `inspect` and `mock.create_autospec` must find real
coroutine functions on one client and plain functions on the other, each with its own types.
"""

import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "ackline"
SOURCE = PACKAGE / "aio" / "_client.py"
TARGET = PACKAGE / "_client.py"

HEADER = "# Generated from aio/_client.py by tools/generate_client.py. Edit that file, not this.\n"

# Every difference between the two clients, as patterns and their replacements, applied in order.
DIFFERENCES = [
    # Syntax
    (r"\basync def ", "def "),
    (r"\bawait (?=[\w.]+\()", ""),
    (r"__a(enter|exit)__", r"__\1__"),
    # Types
    (r"Awaitable\[([\w.]+)\]", r"\1"),
    (r"AsyncMessage as Message", "Message"),
    (r"AsyncConnection", "Connection"),
    (r"ackline\.aio\.(?=[A-Z])", "ackline."),
    # Calls that need the event loop
    (r"_loop\.connect\(", "_native.connect("),
    (r"_loop\.close\(self\._connection\)", 'self._call("close")'),
    (r"_consumer\.start_consumer", "ackline.Consumer"),
    # Docstrings
    (r"The asyncio client", "The blocking client"),
    (r"Any task on any event loop may use it", "Threads and forked children may share it"),
    (r"in background tasks", "on background threads"),
    (r" *Cancelling the call .*\n\n", ""),
]


def generate(source: str) -> str:
    """The text of the blocking client, given that of the asyncio client."""
    for pattern, replacement in DIFFERENCES:
        source, count = re.subn(pattern, replacement, source)
        if count == 0:
            raise ValueError(f"nothing in {SOURCE} matches {pattern!r}; update DIFFERENCES")
    # This drops the imports that only asyncio needs, and sorts the rest.
    source = _ruff(HEADER + source, "check", "--select=F401,I", "--fix")
    return _ruff(source, "format")


def _ruff(source: str, *arguments: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", f"--stdin-filename={TARGET}"]
    return subprocess.check_output(command, input=source, encoding="utf-8", cwd=PACKAGE)


if __name__ == "__main__":
    TARGET.write_text(generate(SOURCE.read_text("utf-8")), "utf-8")
