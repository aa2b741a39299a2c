"""The Python SDK of the last release that wrote format 1, built from this repository's history."""

import shutil
import subprocess
import sys
from pathlib import Path

COMMIT = "e1f0898"
ROOT = Path(__file__).resolve().parents[3]
BUILT_HERE = ROOT / "target" / "releases" / COMMIT
PACKAGES, NATIVE = "sdks/python/src", "ackline/_native.abi3.so"
ALL_BACK_ENDS = 'default = ["postgres", "redis", "kafka", "sqs"]'
LOG_STORES = 'default = ["postgres", "redis"]'


def find(checkout=None):
    """The folder to import it from. `checkout` is one of that commit with its Python SDK built."""
    packages = Path(checkout or BUILT_HERE).resolve() / PACKAGES
    if not (packages / NATIVE).exists():
        if checkout:
            sys.exit(f"{packages / NATIVE} is missing: run `make build-python` in {checkout}")
        build(BUILT_HERE)
    return packages


def build(folder):
    print(f"Building {COMMIT} in {folder}.", flush=True)
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"This clone lacks {COMMIT}: fetch the whole history, or set RELEASE to a build.")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # The brokers' clients would take most of the time, and touch no stored format.
    manifest = folder / "core/Cargo.toml"
    manifest.write_text(manifest.read_text().replace(ALL_BACK_ENDS, LOG_STORES))
    cargo = ["cargo", "build", "--locked", "--package=ackline-python", "--target-dir=target"]
    subprocess.run(cargo, cwd=folder, check=True)
    shutil.copy(folder / "target/debug/libackline_python.so", folder / PACKAGES / NATIVE)
