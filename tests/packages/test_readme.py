"""`make check-dist` runs the install page's commands, so the README may give no others."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def commands(text):
    lines = (line.partition("  #")[0] for line in text.splitlines() if "$ACKLINE" in line)
    return {command.strip() for line in lines for command in line.split("&&")}


def test_the_readme_installs_as_the_install_page_does():
    in_readme = commands((ROOT / "README.md").read_text())
    assert in_readme
    assert in_readme <= commands((ROOT / "docs/install.md").read_text())
