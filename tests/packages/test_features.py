"""maturin and `cargo install` build one crate alone, and must find its dependencies built."""

import subprocess

import pytest
from checkout import RELEASE_CRATES, ROOT


def crates_with_features(*selection):
    options = ["--locked", "--edges=normal,build", "--prefix=none", "--format={p} {f}"]
    tree = subprocess.check_output(["cargo", "tree", *selection, *options], cwd=ROOT, text=True)
    return {line.removesuffix(" (*)") for line in tree.splitlines() if str(ROOT) not in line}


@pytest.mark.parametrize("crate", ["ackline-python", "ackline-cli"])
def test_a_crate_alone_asks_for_the_features_that_a_release_build_does(crate):
    different = crates_with_features(f"--package={crate}") - crates_with_features(*RELEASE_CRATES)
    assert not different, "add the missing features to the unused dependencies in cli/Cargo.toml"
