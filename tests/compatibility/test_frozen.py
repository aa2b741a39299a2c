"""What describes a release is never edited. If today's code fails against it, fix today's code."""

import hashlib
from pathlib import Path

import pytest

DIGESTS = {
    "release-0.1.0.tar.gz": "2f6f02d9f55d53f59d4ec9b26f6743e11f33ff25e864b678a636c23e259394fd",
    "rust/src/release_0_1_0.rs": "99386b1643f6f035d210e778053d7c4d6b0438d19ccd18ab7b2e25524cb06c1a",
}


@pytest.mark.parametrize("name", DIGESTS)
def test_a_released_file_is_unchanged(name):
    content = (Path(__file__).parent / name).read_bytes()
    assert hashlib.sha256(content).hexdigest() == DIGESTS[name], __doc__
