import json
import subprocess
import sys
import textwrap
import time

import ackline

TIMEOUT = 60


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def run(source, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr
    return done.stdout


def texts(messages):
    return [message.text() for message in messages]


def keyed(*bodies):
    """Messages whose key is their first letter."""
    return [ackline.Outgoing(body, key=body[0]) for body in bodies]


class Queue:
    """One queue, as Ackline sees it through the proxy and as boto3 sees it directly."""

    def __init__(self, client, boto, name, **attributes):
        self.client, self.boto, self.name = client, boto, name
        if name.endswith(".fifo"):
            attributes["FifoQueue"] = "true"
        self.url = boto.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    def subscribe(self, **options):
        self.client.subscribe(self.name, "s", **options)
        return self

    def publish(self, *items):
        return self.client.publish_batch(self.name, items)

    def lease(self, **options):
        return self.client.lease_topic(self.name, "s", **options)

    def lease_exactly(self, count, **options):
        leased = []

        def is_complete():
            leased.extend(self.lease(limit=count - len(leased), wait=1, **options))
            return len(leased) == count

        until(is_complete)
        return leased

    def stats(self):
        return self.client.stats(self.name, "s")

    def dead_letters(self, **options):
        return self.client.dead_letters(self.name, "s", **options)

    def send(self, body, **fields):
        return self.boto.send_message(QueueUrl=self.url, MessageBody=body, **fields)["MessageId"]

    def receive(self, **options):
        every = {"MessageAttributeNames": ["All"], "MessageSystemAttributeNames": ["All"]}
        options = {"MaxNumberOfMessages": 10, **every, **options}
        return self.boto.receive_message(QueueUrl=self.url, **options).get("Messages", [])

    def as_redrive_policy(self, max_receives):
        reply = self.boto.get_queue_attributes(QueueUrl=self.url, AttributeNames=["QueueArn"])
        arn = reply["Attributes"]["QueueArn"]
        return json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": str(max_receives)})
