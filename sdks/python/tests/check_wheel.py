"""Run by `make check-dist` against an installed wheel, outside the checkout."""

import asyncio
import sys
from pathlib import Path

import ackline
import ackline.aio

package = Path(ackline.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists()
assert (package / "_native.pyi").exists()

with ackline.connect("check.db") as client:
    client.subscribe("orders", "billing")
    client.publish("orders", {"item": "teapot"})
    (first,) = client.lease_topic("orders", "billing")
    assert first.nack()


async def finish():
    async with await ackline.aio.connect("check.db") as client:
        (second,) = await client.lease_topic("orders", "billing")
        assert (second.json(), second.attempt) == ({"item": "teapot"}, 2)
        assert await second.ack()
        assert (await client.stats("orders", "billing")).lag == 0


asyncio.run(finish())
print(f"The wheel of ackline {ackline.__version__} publishes, leases, nacks and acks.")
