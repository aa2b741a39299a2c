"""Where the built SDKs and the test servers are."""

import os
import uuid
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[3]
PYTHON = str(ROOT / ".venv/bin/python")
JAR = str(ROOT / "sdks/java/target/ackline.jar")
# Long enough for a loaded machine. Only a failing test waits this long.
TIMEOUT = 60
BROKERS = ("kafka", "sqs")
STORES = ("sqlite", "postgres", "redis", *BROKERS)
# No AWS client in a test may look for real credentials.
AWS_SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
}


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "ACKLINE_URL"}


def server_urls() -> list[str]:
    if "ACKLINE_TEST_URLS" in os.environ:
        return os.environ["ACKLINE_TEST_URLS"].split()
    try:
        return (ROOT / ".servers/urls").read_text().split()
    except FileNotFoundError:
        advice = "run `make servers`, or set ACKLINE_TEST_URLS (empty for SQLite alone)"
        raise RuntimeError(f"The test servers are not running: {advice}.") from None


def store_of(url: str | None) -> str:
    """`None` stands for SQLite, which needs no server."""
    if url is None:
        return "sqlite"
    return next(store for store in STORES if url.startswith(store))


def fresh_url(server: str | None, folder: Path) -> str:
    """An empty log store that no other test sees. A broker is shared."""
    if server is None:
        return str(folder / "queue.db")
    if store_of(server) in BROKERS:
        return server
    parameter = "schema" if store_of(server) == "postgres" else "prefix"
    separator = "&" if "?" in server else "?"
    return f"{server}{separator}{parameter}=parity_{uuid.uuid4().hex}"


def with_login(url: str, login: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()
