import os
import threading
import uuid
from pathlib import Path

import boto3
import pytest
from sqs_support import Queue
from strict_sqs import StrictSqs

import ackline

URLS = Path(__file__).resolve().parents[2] / ".servers" / "urls"

# No AWS client may look for real credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy"
)


@pytest.fixture(scope="session")
def endpoint():
    urls = URLS.read_text().split() if URLS.exists() else []
    for url in urls:
        if url.startswith("sqs://"):
            return url.partition("endpoint=")[2]
    pytest.fail("no SQS server: run `make servers` at the repository's root")


@pytest.fixture(scope="session")
def boto(endpoint):
    return boto3.client("sqs", region_name="us-east-1", endpoint_url=endpoint)


@pytest.fixture
def sqs(endpoint):
    """Fails the test if the client broke one of SQS's rules."""
    with StrictSqs(endpoint) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()
    assert proxy.violations == []


@pytest.fixture
def client(sqs):
    with ackline.connect(sqs.url) as client:
        yield client


@pytest.fixture
def make_queue(client, boto):
    prefix = f"py-{uuid.uuid4().hex}"
    yield lambda suffix="", **attributes: Queue(client, boto, prefix + suffix, **attributes)
    for url in boto.list_queues(QueueNamePrefix=prefix).get("QueueUrls", []):
        boto.delete_queue(QueueUrl=url)


@pytest.fixture
def queue(make_queue):
    return make_queue().subscribe()


@pytest.fixture
def fifo(make_queue):
    return make_queue(".fifo").subscribe()


@pytest.fixture(params=["", ".fifo"], ids=["standard", "fifo"])
def either(request, make_queue):
    return make_queue(request.param).subscribe()
