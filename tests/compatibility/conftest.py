import pytest
from runner import release


@pytest.fixture
def released(tmp_path):
    """A copy of the release's files, which the test may change."""
    return release.unpack(tmp_path / "released")


@pytest.fixture
def pretend(released):
    """Makes the release seem to have offered something else, to show that a check can fail."""

    def pretend(path, old, new):
        text = (released / path).read_text("utf-8")
        assert old in text
        (released / path).write_text(text.replace(old, new, 1), "utf-8")

    return pretend
