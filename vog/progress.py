"""Progress on stderr: a bar on a terminal, and in a log a plain line every so often."""

import sys
import time
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

FIRST_LINE_SECONDS, LINE_SECONDS = 10, 30
_LINE = "{desc}: {n_fmt} of {total_fmt} {unit}s in {elapsed}, {remaining} left{postfix}"


class _Log:
    """Keeps a few of the states that tqdm draws, each as a line."""

    def __init__(self) -> None:
        self.due = time.monotonic() + FIRST_LINE_SECONDS

    def write(self, text: str) -> None:
        if text.strip() and time.monotonic() >= self.due:
            self.due = time.monotonic() + LINE_SECONDS
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def bar(items: Iterable[Any] | None = None, *, desc: str, unit: str, **options: Any) -> tqdm:
    """A tqdm, with its options. `desc` says what is being done, and `unit` is a singular noun."""
    if not sys.stderr.isatty():
        options |= {"file": _Log(), "bar_format": _LINE, "dynamic_ncols": False, "position": 0}
    return tqdm(items, desc=desc, unit=unit, **options)
