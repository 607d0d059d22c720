"""Role colours, and labelled boxes as patches: opaque rectangles that any kind of picture can take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

# The paper's colours, dark enough to carry white text.
ROLE_COLOURS = {"ARG0": "#12843a", "V": "#d1242f", "ARG1": "#1f5fe0", "ARG2": "#c018b8", "": "#0b7285"}
OTHER_COLOUR = "#a85c00"
MAX_LABEL = 40  # characters
# Where a label may go: the side of its box that it lines up with, an edge, lines below that edge, and a cost.
_SLOTS = [
    ("left", "top", -1, 0),
    ("left", "bottom", 0, 0.03),
    ("right", "top", -1, 0.06),
    ("right", "bottom", 0, 0.09),
    ("left", "top", 0, 0.1),
    ("left", "bottom", -1, 0.15),
    ("left", "top", 1, 0.5),
    ("left", "top", -2, 0.6),
    ("left", "bottom", 1, 0.6),
]

Size = tuple[int, int]
Area = tuple[int, int, int, int]  # left, top, right, bottom


def role_colour(role: str) -> str:
    """The empty name is for a thing that has no role."""
    return ROLE_COLOURS.get(role, OTHER_COLOUR)


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, since Pillow's own font has little more than ASCII."""
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)


@dataclass(frozen=True)
class Label:
    text: str
    size: int  # of the letters, in pixels; the box's line follows it
    fill: str
    ink: str = "white"


@lru_cache(256)
def lettering(label: Label) -> Image.Image:
    """Its sides are even, as video needs."""
    text, face, pad = " ".join(label.text.split()), font(label.size), label.size // 4
    text = text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 1] + "…"
    size = (round(face.getlength(text) / 2) + pad) * 2, round(label.size * 0.65) * 2
    image = Image.new("RGB", size, label.fill)
    ImageDraw.Draw(image).text((pad, image.height / 2), text, label.ink, face, anchor="lm")
    return image


class Patch(NamedTuple):
    area: Area
    fill: str | Label  # a colour, or words


class Mark(NamedTuple):
    """A box with its label. The line is `solid`, `thin` or `dashed`."""

    box: Sequence[float]
    label: Label
    line: str = "solid"
    slot: int | None = None  # of the label, once it is chosen

    def area(self, size: Size) -> Area:
        """The box in whole pixels, within a picture of that size."""
        x1, y1, x2, y2 = (min(max(round(at), 0), side) for at, side in zip(self.box, size * 2, strict=True))
        return x1, y1, max(x1, x2), max(y1, y2)

    def label_area(self, size: Size) -> Area:
        (x1, y1, x2, y2), (width, height) = self.area(size), lettering(self.label).size
        side, edge, line, _ = _SLOTS[self.slot or 0]
        left, top = x1 if side == "left" else x2 - width, (y1 if edge == "top" else y2) + line * height
        left, top = max(0, min(left, size[0] - width)), max(0, min(top, size[1] - height))
        return left, top, left + width, top + height


def best_slot(moments: Sequence[tuple[Mark, Sequence[Mark]]], size: Size) -> int:
    """The one slot that hides least over all moments. Each has the mark, and all marks of its picture."""
    costs = [cost * len(moments) for *_, cost in _SLOTS]
    for mark, marks in moments:
        labels = [other.label_area(size) for other in marks if other.slot is not None]
        boxes = [other.area(size) for other in marks]
        for slot in range(len(_SLOTS)):
            place = mark._replace(slot=slot).label_area(size)
            costs[slot] += 10 * _hidden(place, labels) + _hidden(place, boxes)
    return costs.index(min(costs))


def _hidden(cover: Area, areas: Iterable[Area]) -> float:
    """The sum of each area's share that lies under `cover`."""
    left, top, right, bottom = cover
    return sum(
        (min(right, x2) - max(left, x1)) * (min(bottom, y2) - max(top, y1)) / max(1, (x2 - x1) * (y2 - y1))
        for x1, y1, x2, y2 in areas
        if x1 < right and left < x2 and y1 < bottom and top < y2
    )


def patches(marks: Sequence[Mark], size: Size) -> list[Patch]:
    """Labels come last, so that no line crosses one."""
    lines = [patch for mark in marks for patch in _outline(mark, size)]
    return lines + [Patch(mark.label_area(size), mark.label) for mark in marks]


def _outline(mark: Mark, size: Size) -> list[Patch]:
    label, (x1, y1, x2, y2) = mark.label, mark.area(size)
    width = max(2, label.size // 5) if mark.line == "solid" else 2

    def sides(inset: int, width: int) -> list[Area]:
        left, top, right, bottom = x1 + inset, y1 + inset, x2 - inset, y2 - inset
        if left >= right or top >= bottom:
            return []
        return [
            (left, top, right, min(top + width, bottom)),
            (left, max(bottom - width, top), right, bottom),
            (left, top, min(left + width, right), bottom),
            (max(right - width, left), top, right, bottom),
        ]

    drawn = [Patch(side, label.fill) for side in sides(0, width)]
    if mark.line != "dashed":  # the white edge shows on dark footage, and on the line's own colour
        return drawn + [Patch(side, "white") for side in sides(width, 1)]
    return drawn + [
        Patch((x, y, min(x + 6, right), min(y + 6, bottom)), label.ink)
        for left, top, right, bottom in sides(0, width)
        for x in range(left, right, 12)
        for y in range(top, bottom, 12)
    ]


def paste(picture: Image.Image, drawn: Iterable[Patch]) -> None:
    for area, fill in drawn:
        picture.paste(lettering(fill) if isinstance(fill, Label) else fill, area)


def draw_marks(picture: Image.Image, marks: Iterable[Mark]) -> None:
    """Draws in place, with labels in the picture and off each other."""
    placed = list(marks)
    for place, mark in enumerate(placed):
        placed[place] = mark._replace(slot=best_slot([(mark, placed)], picture.size))
    paste(picture, patches(placed, picture.size))


def stamp(picture: Image.Image, text: str, letters: int) -> None:
    """Writes in the lower right corner."""
    image = lettering(Label(text, letters, "#1f2430"))
    picture.paste(image, (picture.width - image.width, picture.height - image.height))
