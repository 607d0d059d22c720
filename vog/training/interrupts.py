"""Turn Ctrl-C and SIGTERM into a request to save and stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Whether Ctrl-C or SIGTERM has come. A second one acts at once, as it would have."""
    requested = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        requested.set()
        restore()

    previous = {number: signal.signal(number, request) for number in signals}
    try:
        yield requested.is_set
    finally:
        restore()
