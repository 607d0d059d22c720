"""What to draw on each frame of a grounding result, and its caption."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
from PIL import Image, ImageDraw

from vog.report.drawing import Label, Mark, Patch, Size, best_slot, font, patches, role_colour
from vog.report.objects import Document, happens, shown_objects

_MOMENTS = 12  # frames of a track that choose its label's slot
_CROWD = 4  # so many of one thing at once are labelled by their tracks' ids, since words would hide them
_IDLE = "#8b93a1"


def fitted(result: Document, side: int) -> Size:
    """An even size of the video's shape, with that longer side."""
    longer = max(result["width"], result["height"])
    width, height = (max(round(result[key] * side / longer / 2), 1) * 2 for key in ("width", "height"))
    return width, height


class Painter:
    """For pictures of one size. A label keeps one slot beside its box, so that it never jumps."""

    def __init__(self, result: Document, size: Size, letters: int | None = None) -> None:
        self.queries, self.size, self.objects = result["queries"], size, shown_objects(result)
        self.letters = letters or max(13, max(size) // 56)
        self.scale = [size[0] / result["width"], size[1] / result["height"]] * 2
        ends = [[one.boxes[0]["frame"], one.boxes[-1]["frame"]] for one in self.objects]
        self.firsts, self.lasts = np.reshape(ends, (-1, 2)).T
        # How many of an object's kind are there as it appears.
        kinds = np.array([id(one.things[0]) for one in self.objects])
        company = [
            (self._present(frame) & (kinds == kind)).sum()
            for frame, kind in zip(self.firsts, kinds, strict=True)
        ]
        self.in_crowd = np.isin(kinds, kinds[np.array(company) >= _CROWD])
        self.slots: dict[int, int] = {}
        for place, one in enumerate(self.objects):
            seen = [box["frame"] for box in one.boxes if self._roles(place, box["time"])]
            pictures = map(self._marks, seen[:: len(seen) // _MOMENTS + 1])
            moments = [(marks[place], list(marks.values())) for marks in pictures]
            self.slots[place] = best_slot(moments, size)

    def patches(self, frame: int) -> list[Patch]:
        return patches(list(self._marks(frame).values()), self.size)

    def _present(self, frame: int) -> np.ndarray:
        return (self.firsts <= frame) & (frame <= self.lasts)

    def _roles(self, place: int, time: float) -> list[tuple[int, str]]:
        """Those that the object has at that time. One that belongs to no clause is always shown."""
        roles = self.objects[place].roles
        return [role for role in roles if happens(self.queries[role[0]], time)] if roles else [(0, "")]

    def _marks(self, frame: int) -> dict[int, Mark]:
        """By their objects' places."""
        marks = {}
        for place in np.flatnonzero(self._present(frame)).tolist():
            one = self.objects[place]
            found = one.boxes[bisect_left(one.boxes, frame, key=itemgetter("frame"))]
            if found["frame"] == frame and (roles := self._roles(place, found["time"])):
                roles = [(number, name) for number, name in roles if name]
                tags = [f"{number + 1}." * (len(self.queries) > 1) + name for number, name in roles[:2]]
                colour = role_colour(roles[0][1] if roles else "")
                text = f"#{one.id}" if self.in_crowd[place] else " ".join([*tags, one.things[0]["text"]])
                label = Label(text, self.letters, colour)
                box = [at * scale for at, scale in zip(found["box"], self.scale, strict=True)]
                marks[place] = Mark(box, label, slot=self.slots.get(place))
        return marks


def caption(queries: Sequence[Document], lit: Sequence[bool], width: int, letters: int) -> Image.Image:
    """A line for each clause, in its roles' colours if it is `lit`. The height is even."""
    face, margin, step = font(letters), letters // 2, letters * 3 // 2
    words, top = [], margin
    for number, (query, is_lit) in enumerate(zip(queries, lit, strict=True), 1):
        parts = [("black", f"{number}.")] * (len(queries) > 1)
        for role in query["roles"]:
            note = " (not found)" * (query["found"] and role["groundable"] and not role["found"])
            colour = role_colour(role["role"]) if is_lit else _IDLE
            parts.append((colour, f"[{role['role']}: {role['text']}{note}]"))
        parts += [("black", "(not found)")] * (not query["found"])
        left = margin
        for colour, word in ((colour, word) for colour, text in parts for word in text.split()):
            length = round(face.getlength(word + " "))
            if left > margin and left + length > width:
                left, top = margin, top + step
            words.append(((left, top), word, colour))
            left += length
        top += step
    image = Image.new("RGB", (width, (top + margin) // 2 * 2), "white")
    for place, word, colour in words:
        ImageDraw.Draw(image).text(place, word, colour, face)
    return image
