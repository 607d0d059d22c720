"""What each reader of a tool's file yields, and the little that they share."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from vog.errors import UserError


@dataclass
class Labelled:
    """One object. Its `attributes` are those that `vog ground --export` writes, as far as it has them."""

    where: str
    id: str
    label: str
    attributes: dict[str, Any] = field(default_factory=dict)
    boxes: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # where, and {box, frame or time}
    box_format: str = "pixels"


@contextmanager
def expecting(where: str, tool: str) -> Iterator[None]:
    """Names the place where a file is not what its tool writes."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise UserError(f"{where} is not as {tool} has it: {cause:.200}.") from None


def corners(x: Any, y: Any, width: Any, height: Any) -> list[float]:
    return [float(x), float(y), float(x) + float(width), float(y) + float(height)]


def upright(box: list[float], degrees: float, pivot: tuple[float, float]) -> list[float]:
    """The smallest upright box around one that is turned clockwise about `pivot`."""
    centre, turn = complex(*pivot), complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = [complex(x, y) for x in box[::2] for y in box[1::2]]
    points = [centre + (point - centre) * turn for point in points] if degrees else points
    xs, ys = [point.real for point in points], [point.imag for point in points]
    return [min(xs), min(ys), max(xs), max(ys)]


def frame_in(name: str) -> int | None:
    """The number in the name that CVAT gives to a video's frame."""
    found = re.search(r"(?:^|/)frame_(\d+)(\.\w+)?$", name)
    return int(found[1]) if found else None
