"""Finds the server programs that the tests need, and installs those that are missing."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Package(NamedTuple):
    debian: str
    conda: str
    programs: tuple[str, ...]


PACKAGES = (
    Package("postgresql", "postgresql", ("initdb", "pg_ctl", "postgres", "psql")),
    Package("pgbouncer", "pgbouncer", ("pgbouncer",)),
    Package("redis-server", "redis-server", ("redis-server", "redis-cli")),
    Package("mariadb-server-core", "mariadb", ("mariadbd",)),
    Package("openssl", "openssl", ("openssl",)),
)
IS_ROOT = os.geteuid() == 0
# Root runs PostgreSQL as another user, who can read neither root's home nor, maybe, the checkout.
CONDA_PREFIX = (Path("/opt") if IS_ROOT else Path.home() / ".cache") / "ackline-test-servers"


def link_programs(into: Path) -> None:
    """Links every program into one folder, or exits with instructions."""
    for install in (install_from_debian, install_from_conda):
        if missing := missing_packages():
            install(missing)
    into.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES:
        folder = folder_of(package)
        if folder is None:
            raise SystemExit(instructions(missing_packages()))
        for program in package.programs:
            (into / program).unlink(missing_ok=True)
            (into / program).symlink_to(folder / program)


def missing_packages() -> list[Package]:
    return [package for package in PACKAGES if folder_of(package) is None]


def folder_of(package: Package) -> Path | None:
    """A folder with all of the package's programs, so that their versions match."""
    versions = Path("/usr/lib/postgresql").glob("[0-9]*/bin")
    newest_first = sorted(versions, key=lambda folder: float(folder.parent.name), reverse=True)
    on_path = [Path(folder).absolute() for folder in os.get_exec_path()]
    for folder in (*newest_first, *on_path, Path("/usr/sbin"), CONDA_PREFIX / "bin"):
        if all(os.access(folder / program, os.X_OK) for program in package.programs):
            return folder
    return None


def install_from_debian(packages: list[Package]) -> None:
    if not IS_ROOT or not shutil.which("apt-get"):
        return
    apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
    names = [package.debian for package in packages]
    with no_service_starts():
        attempt([*apt, "update"])
        attempt([*apt, "install", "--yes", "--no-install-recommends", *names])


def install_from_conda(packages: list[Package]) -> None:
    if not shutil.which("micromamba"):
        return
    options = ["--yes", "--quiet", "--prefix", str(CONDA_PREFIX), "--channel", "conda-forge"]
    # One at a time, so that a package with no build for this platform does not stop the others.
    for package in packages:
        action = "install" if (CONDA_PREFIX / "conda-meta").exists() else "create"
        attempt(["micromamba", action, *options, package.conda])


def attempt(command: list[str]) -> None:
    """A failure is left to the next source, or to the instructions."""
    print(" ".join(command), flush=True)
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=False)


@contextmanager
def no_service_starts() -> Iterator[None]:
    """Debian starts a server as it installs it, unless this policy script forbids it."""
    policy = Path("/usr/sbin/policy-rc.d")
    if policy.exists():
        yield
        return
    policy.write_text("#!/bin/sh\nexit 101\n")
    try:
        policy.chmod(0o755)
        yield
    finally:
        policy.unlink()


def instructions(missing: list[Package]) -> str:
    programs = ", ".join(program for package in missing for program in package.programs)
    names = " ".join(package.debian for package in missing)
    return (
        f"The tests need these programs, which could not be installed: {programs}.\n"
        f"On Debian or Ubuntu, run: sudo apt-get install {names}\n"
        "Elsewhere, put them on PATH, or install micromamba so that conda-forge can supply them."
    )
