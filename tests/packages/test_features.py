"""maturin and `cargo install` build one crate alone, and must find its dependencies built."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def crates_with_features(selection):
    options = ["--locked", "--edges=normal,build", "--prefix=none", "--format={p} {f}"]
    tree = subprocess.check_output(["cargo", "tree", selection, *options], cwd=ROOT, text=True)
    return {line.removesuffix(" (*)") for line in tree.splitlines() if str(ROOT) not in line}


@pytest.mark.parametrize("crate", ["ackline-python", "ackline-cli"])
def test_a_crate_alone_asks_for_the_features_that_the_workspace_does(crate):
    different = crates_with_features(f"--package={crate}") - crates_with_features("--workspace")
    assert not different, "add the missing features to the unused dependencies in cli/Cargo.toml"
