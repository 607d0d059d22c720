"""A line between the driver and Ray Train's processes: their progress comes back, and a stop goes out.

It runs through an actor on the driver's node. Ray's own log forwarding would break up a progress bar.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

POLL_SECONDS = 0.5


class _Mailbox:
    def __init__(self) -> None:
        self.texts: list[str] = []
        self.stop = False

    def write(self, text: str) -> None:
        self.texts.append(text)

    def stops(self) -> bool:
        return self.stop

    def collect(self, stop: bool) -> str:
        text, self.texts, self.stop = "".join(self.texts), [], stop
        return text


@dataclass
class Channel:
    """The far end. It pickles, and stands in for stderr. Only `drain` waits for the actor."""

    mailbox: Any
    terminal: bool
    encoding: str
    asked: float = 0.0
    answer: Future[bool] | None = None

    def write(self, text: str) -> None:
        if text:
            self.mailbox.write.remote(text)

    def flush(self) -> None:
        pass

    def drain(self) -> None:
        """Return once all that was written has arrived. An actor takes one caller's calls in order."""
        ray.get(self.mailbox.stops.remote())

    def isatty(self) -> bool:
        return self.terminal

    def stop_requested(self) -> bool:
        """Cheap enough to ask at every step."""
        if self.answer and not self.answer.done():
            return False
        if self.answer and self.answer.result():
            return True
        if time.monotonic() - self.asked > POLL_SECONDS:
            self.asked, self.answer = time.monotonic(), self.mailbox.stops.remote().future()
        return False


@contextmanager
def open_channel(stop: Callable[[], bool]) -> Iterator[Channel]:
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, label_selector=here).remote()
    closed = threading.Event()

    def relay() -> None:
        last = stopping = False
        while not last:
            last = closed.wait(POLL_SECONDS)
            if not stopping and (stopping := stop()):
                print("\nSaving before the stop. Interrupt again to stop at once.", file=sys.stderr)
            print(ray.get(mailbox.collect.remote(stopping)), end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield Channel(mailbox, sys.stderr.isatty(), sys.stderr.encoding or "ascii")
    finally:
        closed.set()
        thread.join()
        ray.kill(mailbox)
