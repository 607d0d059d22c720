"""Read ActivityNet Captions and ActivityNet-Entities, and align their words."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from vog import documents, files
from vog.asrl.release import FRAMES
from vog.checked import Count, Number, checked
from vog.errors import UserError
from vog.language.clauses import Mention

SAME_CAPTION = 0.8  # the share of letters below which Entities describes some other sentence


@dataclass
class Segment:
    """A caption, and what Entities says of it. Boxes are for a frame 720 wide with the video's aspect."""

    id: str
    video: str
    split: str
    sentence: str
    span: list[float]
    duration: float
    tokens: list[str] | None = None  # None where Entities lacks the segment
    objects: list[list[tuple[int, str]]] = field(default_factory=list)  # the tokens and classes of each
    boxes: list[list[float]] = field(default_factory=list)  # one per object, or none in a test skeleton
    frames: list[int] = field(default_factory=list)


class _Captioned(BaseModel):
    """A video of ActivityNet Captions."""

    duration: Number
    timestamps: list[tuple[Number, Number]]
    sentences: list[str]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if len(self.timestamps) != len(self.sentences):
            raise ValueError("each sentence needs one pair of timestamps")
        return self


class _Entities(BaseModel):
    """A segment of ActivityNet-Entities. The lists after `tokens` have an item for each object."""

    tokens: list[str]
    process_idx: list[list[int]]
    process_clss: list[list[str]]
    process_bnd_box: list[tuple[Number, Number, Number, Number]]
    frame_ind: list[Annotated[Count, Field(lt=FRAMES)]]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not all(0 <= place < len(self.tokens) for places in self.process_idx for place in places):
            raise ValueError(f"{self.process_idx} is not among {len(self.tokens)} tokens")
        if list(map(len, self.process_idx)) != list(map(len, self.process_clss)):
            raise ValueError("each place in process_idx needs one class in process_clss")
        boxes = len(self.process_bnd_box)
        if boxes not in (0, len(self.process_idx)) or len(self.frame_ind) != boxes:
            raise ValueError("each object needs one box and one frame")
        return self


def _objects(value: Any, where: str, shape: str) -> dict[str, dict[str, Any]]:
    """A JSON object of objects, with their keys tidied."""
    if not isinstance(value, dict) or not all(isinstance(inner, dict) for inner in value.values()):
        raise UserError(f"{where} must hold {shape}.")
    return {key: documents.tidied(inner, f"{where}, at {key}") for key, inner in value.items()}


def _read_captions(url: files.Location) -> dict[str, list[Segment]]:
    shape = "{video: {duration, timestamps, sentences}}, as ActivityNet Captions does"
    videos, mistakes = {}, documents.Mistakes()
    for video, fields in _objects(documents.read_json(url), str(url), shape).items():
        if entry := checked(_Captioned, fields, f"{url}, at {video}", mistakes):
            videos[video] = [
                Segment(f"{video}_segment_{number:02d}", video, "train", text, list(span), entry.duration)
                for number, (text, span) in enumerate(zip(entry.sentences, entry.timestamps, strict=True))
            ]
    mistakes.report()
    if not any(videos.values()):
        raise UserError(f"{url} has no captions. It must hold {shape}.")
    return videos


def _annotate(segment: Segment, entry: _Entities) -> None:
    pairs = zip(entry.process_idx, entry.process_clss, strict=True)
    segment.tokens, segment.objects = entry.tokens, [list(zip(*pair, strict=True)) for pair in pairs]
    segment.boxes, segment.frames = list(map(list, entry.process_bnd_box)), entry.frame_ind


def read_segments(
    captions: files.Location, entities: files.Location, val: files.Location | None
) -> tuple[list[Segment], Counter[str]]:
    """Every caption, and counts of what was left out. The videos of `val` are halved into val and test."""
    held_out = _read_captions(val) if val else {}
    videos = _read_captions(captions)
    if both := videos.keys() & held_out.keys():
        raise UserError(
            f"{captions} and --val {val} share {len(both):,} of their videos, such as {min(both)}. "
            "A video is for training or is held out: give two files with none in common."
        )
    videos |= held_out
    shape = (
        "{annotations: {video: {segments: {number: {tokens, process_idx, process_clss, process_bnd_box, "
        "frame_ind}}}}}, as the cleaned ActivityNet-Entities files do"
    )
    document = documents.read_json(entities)
    document = documents.tidied(document, str(entities)) if isinstance(document, dict) else {}
    annotations = _objects(document.get("annotations"), str(entities), shape)
    skipped: Counter[str] = Counter()
    mistakes = documents.Mistakes()
    for video, entry in annotations.items():
        where = f"{entities}, at {video}"
        numbered = {str(number): segment for number, segment in enumerate(videos.get(video, []))}
        for number, fields in _objects(entry.get("segments"), f"{where},", shape).items():
            if number not in numbered:
                skipped["Entities segments without a caption"] += 1
            elif record := checked(_Entities, fields, f"{where}, segment {number}", mistakes):
                _annotate(numbered[number], record)
    mistakes.report()
    # Entities annotates only some of the videos, so those are dealt out first.
    order = sorted(
        held_out, key=lambda name: (name not in annotations, hashlib.sha256(name.encode()).digest())
    )
    for turn, video in enumerate(order):
        for segment in videos[video]:
            segment.split = ("val", "test")[turn % 2]
    return [segment for segments in videos.values() for segment in segments], skipped


def align(tokens: list[str], sentence: str) -> list[tuple[int, int] | None]:
    """Each token's characters in the sentence, or None if they are not there.

    Like spaCy's `Alignment`, this matches letters. That one refuses texts that differ at all, and Entities
    has lost its captions' punctuation and accents.
    """
    places = [i for i, letter in enumerate(sentence) if letter.isalnum()]
    ours = [sentence[i].lower() for i in places]
    words = [[letter.lower() for letter in token if letter.isalnum()] for token in tokens]
    theirs = [letter for word in words for letter in word]
    matched = dict(enumerate(places))
    if theirs != ours:
        matcher = SequenceMatcher(None, theirs, ours, autojunk=False)
        alike = matcher.real_quick_ratio() >= SAME_CAPTION and matcher.ratio() >= SAME_CAPTION
        blocks = matcher.get_matching_blocks() if alike else []
        matched = {a + i: places[b + i] for a, b, size in blocks for i in range(size)}
    spans, start = [], 0
    for word in words:
        found = [matched.get(i, -1) for i in range(start, start + len(word))]
        whole = bool(found) and min(found) >= 0 and " " not in sentence[found[0] : found[-1]]
        spans.append((found[0], found[-1] + 1) if whole else None)
        start += len(word)
    return spans


def find_mentions(segment: Segment) -> tuple[list[Mention], list[str]]:
    """A mention for each object word, and the object words that are not in the caption."""
    tokens = segment.tokens or []
    spans = align(tokens, segment.sentence)
    mentions: dict[int, Mention] = {}
    lost: dict[int, str] = {}
    for number, words in enumerate(segment.objects):
        for place, name in dict(words).items():
            if (span := spans[place]) is None:
                lost[place] = tokens[place]
                continue
            mention = mentions.setdefault(place, Mention(*span))
            mention.classes += [name, *(other for _, other in words)]  # "he" is also "man"
            mention.boxes += segment.boxes[number : number + 1]
            mention.frames += segment.frames[number : number + 1]
    return list(mentions.values()), list(lost.values())
