"""MOTChallenge's rows: frame from 1, track, x, y, width, height, and then "counts", class and visibility."""

import re
from collections.abc import Iterator
from typing import Any

from vog.video.labels.tracks import Labelled, corners, expecting

ATTRIBUTES_FILE = "attributes.json"  # of each class, beside the folder gt
_CLASS_COLUMNS = 9  # with ten, the last three are a place in the world


def _numbers(line: str) -> list[float]:
    """A row has one separator. Where that is not a comma, a comma is a decimal point."""
    line = re.sub('["\ufeff]', "", line).strip().rstrip(",;")
    separator = next((sign for sign in ";\t" if sign in line), "," if line.count(",") >= 5 else None)
    return [float(cell.replace(",", ".")) for cell in line.split(separator)]


def read(url: str, text: str, labels: list[str], attributes: Any) -> Iterator[Labelled]:
    """Rows that are marked as ignored, or as wholly hidden, are left out."""
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip(" \t,;\ufeff") or line.lstrip().startswith("#"):
            continue
        with expecting(where := f"{url}, line {number}", "MOT"):
            frame, track, x, y, width, height, *more = _numbers(line)
            if frame < 1:
                raise ValueError("frames count from 1")
            kind, visibility = more[1:] if len(more) + 6 == _CLASS_COLUMNS else (1, 1)
            if more[:1] == [0] or visibility == 0:
                continue
            if labels and not 1 <= kind <= len(labels):
                raise ValueError(f"labels.txt has no class {kind:g}")
            label = labels[int(kind) - 1] if labels else f"class {kind:g}"
            box = {"frame": frame - 1, "box": corners(x, y, width, height)}
            yield Labelled(where, f"{track:.0f}", label, dict(attributes.get(label, {})), [(where, box)])
