"""examples/webhooks keeps its limits, with two worker processes and a server on loopback."""

import runpy
import subprocess
import threading
import time
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from runner.documents import output_of
from runner.project import PYTHON, ROOT, TIMEOUT, environment

import ackline

pytestmark = pytest.mark.xdist_group("webhooks")

PROGRAM = str(ROOT / "examples/webhooks/webhooks.py")
EXAMPLE = runpy.run_path(PROGRAM)
SENDER = EXAMPLE["TOPIC"], EXAMPLE["SUBSCRIPTION"]


class Receiver(BaseHTTPRequestHandler):
    """A path is a tenant's name. The tenant `slow` is not answered until the gate opens."""

    def do_POST(self):
        tenant = self.path[1:]
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.arrivals.append((tenant, body))
        if tenant == "slow":
            self.server.gate.wait(TIMEOUT)
        self.send_response(self.server.statuses.get(tenant, 204))
        self.send_header("Retry-After", "600")
        self.end_headers()

    def log_message(self, *_):
        pass


class Service:
    """The example's store and workers, and the server that they send to."""

    def __init__(self, client, server):
        self.client, self.server = client, server

    def url(self, tenant):
        return f"http://127.0.0.1:{self.server.server_port}/{tenant}"

    def add(self, tenant, count):
        url = self.url(tenant)
        return [EXAMPLE["add"](self.client, tenant, url, str(n)) for n in range(count)]

    def received(self, tenant):
        return [body for name, body in self.server.arrivals if name == tenant]

    def waits(self):
        return {tenant.name: tenant.waits_for for tenant in self.client.tenants(*SENDER)}

    def stats(self):
        return self.client.stats(*SENDER)


def until(condition):
    give_up_at = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < give_up_at, "it never came true"
        time.sleep(0.01)


@pytest.fixture
def service(tmp_path):
    """It starts paused, with both workers waiting."""
    with ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Receiver))
        server.arrivals, server.statuses, server.gate = [], {}, threading.Event()
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        stack.callback(server.gate.set)
        client = stack.enter_context(ackline.connect(tmp_path / "ackline.db"))
        EXAMPLE["subscribe"](client)
        client.pause(*SENDER)
        for _ in range(2):
            worker = subprocess.Popen([PYTHON, PROGRAM, "work"], cwd=tmp_path, env=environment())
            stack.enter_context(worker)
            stack.callback(worker.kill)
        until(lambda: len(client.workers(*SENDER)) == 2)
        yield Service(client, server)


def test_two_workers_share_fifty_requests_a_second(service):
    for tenant in range(10):
        service.add(f"tenant{tenant}", 10)
    began = time.monotonic()
    service.client.resume(*SENDER)
    until(lambda: len(service.server.arrivals) >= 100)
    assert time.monotonic() - began >= 99 / 50
    assert len(set(service.server.arrivals)) == 100


def test_a_slow_tenant_has_three_requests_at_once_with_its_urgent_one_first(service, tmp_path):
    service.add("slow", 8)
    output_of([PYTHON, PROGRAM, "add", "slow", service.url("slow"), "now", "--urgent"], tmp_path)
    service.add("quick", 20)
    service.client.resume(*SENDER)
    until(lambda: service.waits() == {"slow": "tenant_max_leased"})
    until(lambda: len(service.received("slow")) >= 3)
    assert sorted(service.received("slow")) == ["0", "1", "now"]
    assert len(service.received("quick")) == 20

    service.server.gate.set()
    until(lambda: service.stats().lag == 0)
    assert len(service.received("slow")) == 9


def test_a_429_pauses_one_tenant_for_its_retry_after(service):
    service.server.statuses.update(busy=429, gone=410)
    (first,) = service.add("busy", 1)
    service.client.resume(*SENDER)
    until(lambda: service.stats().delayed == 1)
    (waiting,) = service.client.peek(*SENDER)
    assert waiting.attempt == 0
    assert waiting.due_at - waiting.published_at >= timedelta(seconds=600)

    service.add("busy", 4)
    service.add("quick", 10)
    service.add("gone", 1)
    until(lambda: service.waits() == {"busy": "tenant_retry_later"})
    assert (len(service.received("busy")), len(service.received("quick"))) == (1, 10)
    assert [letter.reason for letter in service.client.dead_letters(*SENDER)] == ["HTTP 410"]

    del service.server.statuses["busy"]
    service.client.set_tenant(*SENDER, "busy", paused=False)
    assert service.client.retry_now(*SENDER, first)
    until(lambda: service.stats().lag == 0)
    assert len(service.received("busy")) == 6


def test_retry_after_is_seconds_or_a_date_and_is_kept_within_bounds():
    pause = EXAMPLE["pause"]
    assert [pause(text) for text in ("7", "0", "9" * 400, "", "soon")] == [7, 1, 3600, 60, 60]
    assert (
        600 < pause(format_datetime(datetime.now(timezone.utc) + timedelta(seconds=1200))) <= 1200
    )
