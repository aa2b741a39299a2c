import pytest
from cli_support import Cli


@pytest.fixture
def bare(tmp_path):
    """In an empty folder."""
    cli = Cli(tmp_path)
    yield cli
    cli.close()


@pytest.fixture
def cli(bare):
    """With subscription `s` to topic `t`."""
    bare("subscribe t s")
    return bare
