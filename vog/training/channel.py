"""A line between the driver and Ray Train's processes: their progress comes back, and a stop goes out.

It runs over Ray's key-value store. Ray's own log forwarding would break up a progress bar, and bury it.
"""

import math
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ray.experimental import internal_kv as kv

POLL_SECONDS = 0.2


@dataclass
class Channel:
    """The far end. It pickles, and stands in for stderr."""

    key: str
    terminal: bool
    encoding: str
    asked: float = -math.inf

    def write(self, text: str) -> None:
        if text:
            kv._internal_kv_put(f"{self.key}/text/{time.time_ns()}", text)

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        return self.terminal

    def stop_requested(self) -> bool:
        """Cheap enough to ask at every step."""
        if time.monotonic() - self.asked < POLL_SECONDS:
            return False
        self.asked = time.monotonic()
        return kv._internal_kv_exists(f"{self.key}/stop")


@contextmanager
def open_channel(stop: Callable[[], bool]) -> Iterator[Channel]:
    key, closed = f"vog/{uuid.uuid4().hex}", threading.Event()

    def relay() -> None:
        last = False
        while not last:
            last = closed.wait(POLL_SECONDS)
            for entry in sorted(kv._internal_kv_list(f"{key}/text/")):
                print(kv._internal_kv_get(entry).decode(), end="", file=sys.stderr, flush=True)
                kv._internal_kv_del(entry)
            if stop() and not kv._internal_kv_put(f"{key}/stop", "1", overwrite=False):
                print("\nSaving before the stop. Interrupt again to stop at once.", file=sys.stderr)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield Channel(key, sys.stderr.isatty(), sys.stderr.encoding or "ascii")
    finally:
        closed.set()
        thread.join()
