"""What the SDK needs to know about the process that it runs in."""

import threading


def on_main_thread() -> bool:
    """Whether this is the thread that runs signal handlers."""
    return threading.get_ident() == threading.main_thread().ident
