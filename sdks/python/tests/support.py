import asyncio
import os
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
# Seconds after which a test stops waiting for something that should happen, and fails.
DEADLINE = 60
BROKERS = ("kafka:", "sqs:")

# No AWS client in a test may look for real credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy"
)

# Waiting leases look again every few seconds, which would hide a lost wake-up from every test.
os.environ["ACKLINE_TEST_NO_RECHECK"] = "1"


def server_urls():
    if "ACKLINE_TEST_URLS" in os.environ:
        return os.environ["ACKLINE_TEST_URLS"].split()
    listing = ROOT / ".servers" / "urls"
    if not listing.exists():
        raise pytest.UsageError(
            "no test servers: run `make servers` at the repository's root, "
            "or set ACKLINE_TEST_URLS (empty for SQLite alone)"
        )
    return listing.read_text().split()


def private_url(url):
    """The URL of a new, empty log store on this server."""
    parameter = "schema" if url.startswith("postgres") else "prefix"
    return f"{url}{'&' if '?' in url else '?'}{parameter}=py_{uuid.uuid4().hex}"


def until(condition):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


async def eventually(condition):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return result


def texts(messages):
    return [message.text() for message in messages]
