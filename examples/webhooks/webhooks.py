"""Sends webhooks for many tenants, within limits that hold over any number of workers.

    webhooks.py add acme http://localhost:8000/hook '{"type": "order.paid"}' [--urgent]
    webhooks.py work

Both use the store that ACKLINE_URL names, or else the file ackline.db.
"""

import argparse
import time
from contextlib import closing
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

import ackline

TOPIC, SUBSCRIPTION = "webhooks", "sender"
USUAL_PAUSE, LONGEST_PAUSE = 60, 3600


def subscribe(client: ackline.Client) -> None:
    """The limits live in the store, so starting another worker does not raise them."""
    client.subscribe(TOPIC, SUBSCRIPTION, fair=True, rate=ackline.Rate(50), tenant_max_leased=3)


def add(client: ackline.Client, tenant: str, url: str, body: str, *, urgent: bool = False) -> str:
    priority = 1 if urgent else 0
    return client.publish(TOPIC, body, headers={"url": url}, tenant=tenant, priority=priority)


def send(message: ackline.Message) -> None:
    response = post(message)
    if response.status == 429:
        # This spends no attempt, and holds back all of this tenant's webhooks on every worker.
        raise ackline.RetryLater(pause(response.getheader("Retry-After", "")), scope="tenant")
    if response.status == 408 or response.status >= 500:
        # Any other error is tried again with a backoff, up to ten times in all.
        raise ConnectionError(f"HTTP {response.status}")
    if response.status >= 300:
        raise ackline.Reject(f"HTTP {response.status}")


def post(message: ackline.Message) -> HTTPResponse:
    """Unlike urllib, this follows no redirect, which would turn the POST into a GET."""
    url = urlsplit(message.headers["url"])
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    # A webhook can arrive twice, and its id lets the receiver tell.
    headers = {"Content-Type": "application/json", "Webhook-Id": message.id}
    with closing(connect(url.netloc, timeout=30)) as connection:
        target = url._replace(scheme="", netloc="", path=url.path or "/", fragment="").geturl()
        connection.request("POST", target, message.payload, headers)
        with connection.getresponse() as response:
            return response


def pause(retry_after: str) -> float:
    """Retry-After holds seconds or a date. The receiver wrote it, so it is kept within bounds."""
    try:
        if retry_after.isdecimal():
            seconds = float(retry_after)
        else:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return USUAL_PAUSE
    return min(max(seconds, 1), LONGEST_PAUSE)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends webhooks for many tenants.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("work", help="send webhooks until Ctrl-C")
    adding = commands.add_parser("add", help="queue one webhook")
    for name in ("tenant", "url", "body"):
        adding.add_argument(name)
    adding.add_argument("--urgent", action="store_true", help="send it before the others")
    given = parser.parse_args()

    with ackline.connect() as client:
        subscribe(client)
        if given.command == "add":
            print(add(client, given.tenant, given.url, given.body, urgent=given.urgent))
        else:
            client.consume(TOPIC, SUBSCRIPTION, send, concurrency=20).run()


if __name__ == "__main__":
    main()
