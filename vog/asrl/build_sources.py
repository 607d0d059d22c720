"""Read ActivityNet Captions and ActivityNet-Entities, and align their words."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from vog import documents
from vog.asrl.release import FRAMES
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


@contextmanager
def _expecting(where: str, shape: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"{where} must hold {shape} ({type(error).__name__}: {error!s:.200}).") from None


def _typed(values: Any, *types: type) -> list:
    if not isinstance(values, list) or not all(type(value) in types for value in values):
        raise TypeError(f"{values!r:.80} is not a list of {types[0].__name__}")
    return values


def _numbers(values: Any, count: int) -> list[float]:
    if len(_typed(values, float, int, str)) != count or not all(math.isfinite(float(x)) for x in values):
        raise ValueError(f"{values!r:.80} is not {count} finite numbers")
    return [float(value) for value in values]


def _read_captions(url: str) -> dict[str, list[Segment]]:
    shape = "{video: {duration, timestamps, sentences}}, as ActivityNet Captions does"
    with _expecting(url, shape):
        entries = documents.read_json(url).items()
    videos = {}
    for video, entry in entries:
        with _expecting(f"{url}, at {video},", shape):
            [duration] = _numbers([entry["duration"]], 1)
            pairs = zip(_typed(entry["sentences"], str), entry["timestamps"], strict=True)
            videos[video] = [
                Segment(f"{video}_segment_{number:02d}", video, "train", text, _numbers(span, 2), duration)
                for number, (text, span) in enumerate(pairs)
            ]
    if not any(videos.values()):
        raise UserError(f"{url} has no captions. It must hold {shape}.")
    return videos


def _annotate(segment: Segment, entry: dict[str, Any]) -> None:
    segment.tokens = _typed(entry["tokens"], str)
    for places, classes in zip(entry["process_idx"], entry["process_clss"], strict=True):
        if not all(0 <= place < len(segment.tokens) for place in _typed(places, int)):
            raise IndexError(f"{places} is not among {len(segment.tokens)} tokens")
        segment.objects.append(list(zip(places, _typed(classes, str), strict=True)))
    segment.boxes = [_numbers(box, 4) for box in entry["process_bnd_box"]]
    segment.frames = _typed(entry["frame_ind"], int)
    if len(segment.boxes) not in (0, len(segment.objects)) or len(segment.frames) != len(segment.boxes):
        raise ValueError("each object needs one box and one frame")
    if not all(0 <= frame < FRAMES for frame in segment.frames):
        raise ValueError(f"frames run from 0 to {FRAMES - 1}")


def read_segments(captions: str, entities: str, val: str | None) -> tuple[list[Segment], Counter[str]]:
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
    with _expecting(entities, shape):
        annotations = dict(documents.read_json(entities)["annotations"].items())
    skipped: Counter[str] = Counter()
    for video, entry in annotations.items():
        with _expecting(f"{entities}, at {video},", shape):
            numbered = {str(number): segment for number, segment in enumerate(videos.get(video, []))}
            for number, record in entry["segments"].items():
                if number in numbered:
                    _annotate(numbered[number], record)
                else:
                    skipped["Entities segments without a caption"] += 1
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
