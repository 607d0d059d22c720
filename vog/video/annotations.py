"""The annotations file: JSON Lines, with a line per sentence. Lines that share an `id` share a clip."""

from dataclasses import dataclass, field
from typing import Any

from vog import documents, files
from vog.data.schema import SPLITS
from vog.errors import UserError
from vog.video.sources import resolve

MAX_NUMBER = 1e9


@dataclass
class Box:
    box: list[float]
    phrase: str | None = None
    role: str | None = None
    frame: int | None = None  # counted from 0 in the whole video
    time: float | None = None

    def __post_init__(self) -> None:
        self.frame = None if self.frame is None else int(self.frame)  # pandas writes 12.0


@dataclass
class Sentence:
    where: str  # file and line, for messages
    text: str
    boxes: list[Box]


@dataclass
class AnnotatedClip:
    id: str
    video: str
    split: str
    source: str
    start: float | None
    end: float | None
    sentences: list[Sentence] = field(default_factory=list, compare=False)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _is_location(value: Any) -> bool:
    return _is_text(value) and (files.is_local(value) or value.startswith("s3://"))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < MAX_NUMBER


def _is_box(value: Any) -> bool:
    if not (isinstance(value, list) and len(value) == 4 and all(map(_is_number, value))):
        return False
    return value[0] < value[2] and value[1] < value[3]


_TEXT = _is_text, "a text that is not empty"
_SECONDS = lambda value: _is_number(value) and value >= 0, "a number of seconds, from 0"
_LINE_KEYS = {
    **dict.fromkeys(("id", "sentence", "source"), _TEXT),
    "video": (_is_location, "a path or an s3:// URL"),
    "split": (lambda value: str(value).strip().lower() in SPLITS, "one of " + ", ".join(SPLITS)),
    "start": _SECONDS,
    "end": _SECONDS,
    "boxes": (lambda value: isinstance(value, list), "a list of boxes"),
}
_BOX_KEYS = {
    "box": (_is_box, "[x1, y1, x2, y2] with x1 < x2 and y1 < y2"),
    "phrase": _TEXT,
    "role": _TEXT,
    "frame": (lambda value: _is_number(value) and value >= 0 and value % 1 == 0, "a whole number, from 0"),
    "time": _SECONDS,
}
_READERS = dict.fromkeys(("id", "source"), documents.as_id)
_READERS |= dict.fromkeys(("start", "end", "time", "frame", "box"), documents.as_number)


def _checked(record: Any, keys: dict[str, tuple], required: list[str], where: str) -> dict[str, Any]:
    """Each of `required` names one key, or two to choose from."""
    if not isinstance(record, dict):
        raise UserError(f"{where}: {record!r:.60} must be an object with keys from: {', '.join(keys)}.")
    record = documents.typed_by_hand(record, _READERS, where)
    for key, value in record.items():
        if key not in keys:
            raise UserError(f"{where}: the key {key!r:.60} is unknown. Use only: {', '.join(keys)}.")
        allowed, wanted = keys[key]
        if not allowed(value):
            raise UserError(f"{where}: {key} is {value!r:.60}, but it must be {wanted}.")
    for choice in required:
        if len(record.keys() & choice.split(" or ")) != 1:
            raise UserError(f"{where}: give exactly one {choice}.")
    return record


def read_annotations(url: str) -> list[AnnotatedClip]:
    clips: dict[str, AnnotatedClip] = {}
    for number, record in documents.read_jsonl(url):
        where = f"{url}, line {number}"
        line = _checked(record, _LINE_KEYS, ["id", "video", "split", "sentence"], where)
        video, split = resolve(line["video"], url), line["split"].strip().lower()
        start, end = line.get("start"), line.get("end")
        if end is not None and end <= (start or 0):
            raise UserError(f"{where}: the clip ends at {end}, which is not after its start. Correct either.")
        clip = AnnotatedClip(line["id"], video, split, line.get("source", video), start, end)
        if clips.setdefault(clip.id, clip) != clip:
            raise UserError(
                f"{where}: an earlier line gives {clip.id!r} another video, split, source, start or end. "
                "Make them agree, or use another id."
            )
        boxes = [
            Box(**_checked(box, _BOX_KEYS, ["box", "phrase or role", "frame or time"], f"{where}, box {n}"))
            for n, box in enumerate(line.get("boxes", []), 1)
        ]
        clips[clip.id].sentences.append(Sentence(where, line["sentence"], boxes))
    if not clips:
        raise UserError(f"{url} has no annotations. Write a line for each sentence.")
    return list(clips.values())
