import os

import pytest
from runner.driver import CONFINED, NO_RECHECK, Driver
from runner.project import AWS_SETTINGS

os.environ.update(AWS_SETTINGS)


class Drivers:
    """One long-lived driver per flavour, started when it is first needed."""

    def __init__(self, folders, launcher=()):
        self.launcher = launcher
        self.folders = folders
        self.running = {}

    def __getitem__(self, flavour):
        if flavour not in self.running:
            folder = self.folders.mktemp(flavour)
            self.running[flavour] = Driver(flavour, folder, self.launcher)
        return self.running[flavour]

    def close(self):
        while self.running:
            self.running.popitem()[1].close()


@pytest.fixture(scope="session")
def drivers(tmp_path_factory):
    drivers = Drivers(tmp_path_factory)
    yield drivers
    drivers.close()


@pytest.fixture(scope="session")
def confined_drivers(tmp_path_factory):
    drivers = Drivers(tmp_path_factory, CONFINED)
    yield drivers
    drivers.close()


@pytest.fixture(scope="session")
def no_recheck_drivers(tmp_path_factory):
    drivers = Drivers(tmp_path_factory, NO_RECHECK)
    yield drivers
    drivers.close()
