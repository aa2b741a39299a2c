# Generated from aio/_calls.py by tools/generate_client.py. Edit that file, not this.
"""What every part of the client builds on."""

from __future__ import annotations

from typing import Any

from ackline import _convert, _native


class Calls:
    _connection: _native.Connection

    def _call(self, call: str, **fields: object) -> Any:
        return self._connection.admin(_convert.request(call=call, **fields))
