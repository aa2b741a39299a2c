"""Starts threads through Python's C API.

Early releases of Python 3.12 let `threading` start none once the main thread has ended, although
the program and its consumers go on until its other threads end.
"""

import ctypes
from collections import deque
from collections.abc import Callable

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_Start = ctypes.PYFUNCTYPE(ctypes.c_long, _Entry, ctypes.c_void_p)

_unstarted: deque[Callable[[], None]] = deque()
# All threads share one entry point, because it must outlive each of them.
_entry = _Entry(lambda _: _unstarted.popleft()())
_start_thread = _Start(("PyThread_start_new_thread", ctypes.pythonapi))


def start(run: Callable[[], None]) -> None:
    """Calls `run` on a new thread, which does not keep the process alive."""
    _unstarted.append(run)
    if _start_thread(_entry, None) == -1:
        _unstarted.pop()
        raise RuntimeError("can't start new thread")
