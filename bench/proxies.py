"""Proxies on loopback, between a client and a place's server: one delays, and one counts."""

import asyncio
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from places import ROOT

LOOPBACK = "127.0.0.1"


def through(url: str, port: int) -> str:
    return url.replace(f"{LOOPBACK}:{urlsplit(url).port}", f"{LOOPBACK}:{port}")


@contextmanager
def far(url: str, profile: str) -> Iterator[str]:
    """The same place, 1 ms away in each direction."""
    command = [f"{ROOT}/target/{profile}/delaying-proxy", str(urlsplit(url).port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        assert proxy.stdout
        yield through(url, int(proxy.stdout.readline()))


@dataclass
class Counts:
    url: str = ""
    connections: int = 0
    # Requests that a client writes together count as one.
    calls: int = 0
    bytes_received: int = 0


@contextmanager
def counted(url: str) -> Iterator[Counts]:
    """Live counts of what clients do through `Counts.url`."""
    counts = Counts()

    async def relay(
        source: asyncio.StreamReader, target: asyncio.StreamWriter, from_client: bool
    ) -> None:
        # Either end may reset its connection as it closes.
        with suppress(ConnectionError):
            while data := await source.read(1 << 20):
                if from_client:
                    counts.calls += 1
                else:
                    counts.bytes_received += len(data)
                target.write(data)
                await target.drain()
        target.close()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection(LOOPBACK, urlsplit(url).port)
        counts.connections += 1
        await asyncio.gather(relay(reader, requests, True), relay(replies, writer, False))
        counts.connections -= 1

    async def finish() -> None:
        server.close()
        if relays := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(relays, timeout=10)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, LOOPBACK, 0))
    counts.url = through(url, server.sockets[0].getsockname()[1])
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield counts
    finally:
        asyncio.run_coroutine_threadsafe(finish(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
