"""The objects of a grounding result, each once, with its roles: what pictures draw and exports hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from vog.video.decode import Video

Document = Mapping[str, Any]
ROUNDING = 1e-3  # seconds by which a span's ends may miss their frames' times


def holds(span: Document, time: float | np.ndarray) -> Any:
    """A span holds the frame at its start, even if it has no length, and not the frame at its end."""
    return (span["start"] - ROUNDING <= time) & (time < max(span["end"] - ROUNDING, span["start"] + ROUNDING))


def happens(query: Document, time: float) -> bool:
    return query["found"] and any(holds(span, time) for span in query["spans"])


def frame_range(video: Video, result: Document) -> list[int]:
    """The first and the last frame between the result's start and end."""
    start, end = result["start"] + ROUNDING, result["end"] - ROUNDING
    return video.frame_at(np.array([start, max(start, end)])).tolist()


@dataclass
class Object:
    """One track, and the things that it shows."""

    id: int
    boxes: list[Document]  # {frame, time, box}, in order
    things: list[Document] = field(default_factory=list)
    # A place in `queries`, and the role there. It is empty for "a hat" in "[ARG0: a man in a hat]".
    roles: list[tuple[int, str]] = field(default_factory=list)

    @property
    def main_role(self) -> tuple[int | None, str]:
        return min(self.roles, key=lambda role: not role[1], default=(None, ""))


def shown_objects(result: Document) -> list[Object]:
    tracks = {track["id"]: track["boxes"] for track in result["tracks"]}
    objects: dict[int, Object] = {}
    for place, thing in enumerate(result["things"]):
        roles = _roles_of(place, result)
        for track in filter(tracks.__getitem__, thing["shown"]):
            shown = objects.setdefault(track, Object(track, tracks[track]))
            shown.things.append(thing)
            shown.roles += [role for role in roles if role not in shown.roles]
    return list(objects.values())


def _roles_of(place: int, result: Document) -> list[tuple[int, str]]:
    """A thing with no role belongs to the clauses whose words hold it, or else to all of its sentence."""
    thing = result["things"][place]
    roles = [
        (number, role)
        for number, query in enumerate(result["queries"])
        if query["sentence"] == thing["sentence"]
        for role in query["roles"]
    ]
    if own := [(number, role["role"]) for number, role in roles if place in role["things"]]:
        return own
    around = [number for number, role in roles if role["start"] <= thing["start"] < role["end"]]
    return [(number, "") for number in dict.fromkeys(around or [number for number, _ in roles])]
