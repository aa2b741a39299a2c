"""The files of release 0.1.0 that later code is held to. See tests/compatibility/README.md."""

import functools
import tarfile
from fnmatch import fnmatch
from pathlib import Path

from .project import ROOT

ARCHIVE = ROOT / "tests/compatibility/release-0.1.0.tar.gz"


@functools.cache
def _contents() -> dict[str, str]:
    with tarfile.open(ARCHIVE) as archive:
        opened = ((member.name, archive.extractfile(member)) for member in archive)
        return {name: file.read().decode() for name, file in opened if file}


def files(pattern: str) -> dict[str, str]:
    """The text of each file whose path matches. A `*` also matches slashes."""
    found = {name: text for name, text in _contents().items() if fnmatch(name, pattern)}
    assert found, f"{ARCHIVE.name} holds no {pattern}"
    return found


def read(path: str) -> str:
    return _contents()[path]


def unpack(folder: Path) -> Path:
    for name, text in _contents().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder
