"""A proxy to a test server that loses the reply to a chosen write."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from .project import TIMEOUT


@contextmanager
def losing_reply_to(marker: str, url: str) -> Iterator[str]:
    """Gives a URL on which a request that holds `marker` arrives, and its connection then ends."""
    parts = urlsplit(url)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.create_connection((parts.hostname, parts.port)) as far:
                relay(self.request, far, marker.encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        login, at, _ = parts.netloc.rpartition("@")
        try:
            yield parts._replace(netloc=f"{login}{at}127.0.0.1:{proxy.server_address[1]}").geturl()
        finally:
            proxy.shutdown()


def relay(client: socket.socket, server: socket.socket, marker: bytes) -> None:
    other = {client: server, server: client}
    while ready := select.select([client, server], [], [], TIMEOUT)[0]:
        data = ready[0].recv(1 << 16)
        other[ready[0]].sendall(data)
        if not data or marker in data:
            return
