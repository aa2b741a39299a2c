"""Three worker processes share a rate among ten busy tenants, and a quiet one gets its turn."""

import subprocess
import sys
import time

import pytest
from harness import back_ends

import ackline

BUSY = [f"busy-{number}" for number in range(10)]
WORKER = """
import os, sys, ackline
def handle(message):
    os.write(1, f"{message.deadline.timestamp() - 600} {message.tenant}\\n".encode())
with ackline.connect(sys.argv[1]) as client:
    client.consume("jobs", "fair", handle, concurrency=4, visibility=600)
    sys.stdin.read()
"""


def wait_for(condition):
    give_up_at = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.02)


@pytest.mark.parametrize(
    "name",
    ["sqlite", *(pytest.param(it, marks=pytest.mark.needs_server) for it in ("postgres", "redis"))],
)
def test_a_quiet_tenant_waits_for_one_round_at_most(name, tmp_path):
    log, published = tmp_path / "leases", {}
    with back_ends.running(name, 0, tmp_path) as back_end, ackline.connect(back_end.url) as client:
        limits = {"rate": ackline.Rate(50), "tenant_rate": ackline.Rate(6), "tenant_max_leased": 1}
        client.subscribe("jobs", "fair", fair=True, **limits)
        client.publish_batch("jobs", [ackline.Outgoing("x", tenant=it) for it in BUSY * 1000])
        with log.open("a") as output:
            command = [sys.executable, "-c", WORKER, back_end.url]
            workers = [
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) for _ in range(3)
            ]
        try:
            wait_for(lambda: client.stats("jobs", "fair").workers == 3)
            for tenant in (f"quiet-{number}" for number in range(10)):
                client.publish("jobs", "x", tenant=tenant)
                published[tenant] = time.time()
                wait_for(lambda tenant=tenant: tenant in log.read_text())
        finally:
            for worker in workers:
                worker.communicate(timeout=60)

    leases = [(float(at), tenant) for at, tenant in map(str.split, log.read_text().splitlines())]
    assert {tenant for _, tenant in leases} == {*BUSY, *published}
    for quiet, since in published.items():
        [until] = [at for at, tenant in leases if tenant == quiet]
        ahead = [tenant for at, tenant in leases if since < at < until]
        # One more may have been granted just before the publish, to begin just after it.
        assert len(ahead) <= len(BUSY) + 1, (quiet, ahead)
