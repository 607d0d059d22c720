"""Role colours, and labelled boxes on a picture."""

from collections.abc import Iterable, Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

# The paper's colours, dark enough to carry white text.
ROLE_COLOURS = {"ARG0": "#12843a", "V": "#d1242f", "ARG1": "#1f5fe0", "ARG2": "#c018b8"}
OTHER_COLOUR = "#a85c00"


def role_colour(role: str) -> str:
    return ROLE_COLOURS.get(role, OTHER_COLOUR)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def draw_boxes(image: Image.Image, boxes: Iterable[tuple[str, str, Sequence[float]]]) -> None:
    """Draws each (role, label, [x1, y1, x2, y2]) in place. Labels stay in the picture and off each other."""
    draw = ImageDraw.Draw(image)
    size = max(14, min(image.size) // 28)
    pad, height = size // 4, size * 4 // 3
    boxes = list(boxes)
    for role, _, (x1, y1, x2, y2) in boxes:
        draw.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=role_colour(role), width=size // 5)

    labels: list[Sequence[float]] = []
    for index, (role, label, (x1, y1, _, y2)) in enumerate(boxes):
        label = " ".join(label.split())
        width = draw.textlength(label, font(size)) + 2 * pad
        left = max(0, min(x1, image.width - width))
        # Above the box, below it, or on a line inside it: the first that hides least.
        tops = [y1 - height, y2, *(y1 + line * height for line in range(len(boxes)))]
        tops = [max(0, min(top, image.height - height)) for top in tops]
        others = [box for _, _, box in boxes[:index] + boxes[index + 1 :]]
        place = min(
            ((left, top, left + width, top + height) for top in tops),
            key=lambda place: (_overlaps(place, labels), _overlaps(place, others)),
        )
        labels.append(place)
        draw.rectangle(place, fill=role_colour(role))
        draw.text((left + pad, place[1] + height / 2), label, "white", font(size), anchor="lm")


def _overlaps(a: Sequence[float], boxes: list[Sequence[float]]) -> bool:
    return any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for b in boxes)
