"""What every format holds: tracks with a label, and attributes that tie each to its video and its words."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from vog.report.objects import Document, frame_range, shown_objects
from vog.video.decode import Video

NO_ROLE = "thing"
ATTRIBUTES = ("phrase", "sentence", "at", "roles", "video", "start", "end")
_NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # XML has no way to write most of these

Files = Iterator[tuple[str, Iterable[str | bytes]]]  # each one's path, and its content in parts


@dataclass
class Track:
    """`phrase`, `sentence` and `at` (the phrase's first character) have a line for each of its things."""

    label: str
    boxes: dict[int, list[float]]  # corners in pixels, by frame from 0, in order
    attributes: dict[str, str] = field(default_factory=dict)
    score: float = 1.0
    query: int | None = None  # the place of the clause that gives it its label


def one_line(text: str) -> str:
    """It keeps its length, so places in it still hold."""
    return _NOT_TEXT.sub(" ", text)


def exported_tracks(video: Video, result: Document) -> list[Track]:
    """Each shown object once, in order of appearance, with its boxes between the result's start and end."""
    (first, last), tracks = frame_range(video, result), []
    for one in shown_objects(result):
        inside = (found for found in one.boxes if first <= found["frame"] <= last)
        boxes = {found["frame"]: _within(found["box"], result["width"], result["height"]) for found in inside}
        roles = (f"{role} of {result['queries'][query]['verb']}" for query, role in one.roles if role)
        attributes = {
            "phrase": "\n".join(one_line(thing["text"]) for thing in one.things),
            "sentence": "\n".join(one_line(thing["sentence"]) for thing in one.things),
            "at": "\n".join(str(thing["start"]) for thing in one.things),
            "roles": one_line(", ".join(role.removesuffix(" of ") for role in roles)),
            "video": one_line(result["video"] or ""),
            "start": str(result["start"] or ""),
            "end": str(result["end"]) if last + 1 < len(video) else "",
        }
        (query, role), score = one.main_role, max(thing["score"] for thing in one.things)
        if boxes := {frame: box for frame, box in boxes.items() if box[0] < box[2] and box[1] < box[3]}:
            tracks.append(Track(role or NO_ROLE, boxes, attributes, score, query))
    return sorted(tracks, key=lambda track: next(iter(track.boxes)))


def _within(box: list[float], width: int, height: int) -> list[float]:
    return [
        round(min(max(float(at), 0.0), side), 2) for at, side in zip(box, (width, height) * 2, strict=True)
    ]


def corner_and_size(box: list[float]) -> list[float]:
    return [box[0], box[1], round(box[2] - box[0], 2), round(box[3] - box[1], 2)]


def label_names(result: Document, tracks: list[Track]) -> list[str]:
    """Roles that were not found are among them, so that their boxes can be drawn in the tool."""
    roles = {role["role"] for query in result["queries"] for role in query["roles"] if role["groundable"]}
    return sorted(roles | {track.label for track in tracks}) or [NO_ROLE]
