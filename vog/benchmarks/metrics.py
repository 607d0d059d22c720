"""Scores of a grounding result against boxes as they were drawn. What the result lacks counts as wrong."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vog.data.boxes import iou
from vog.report.objects import Document, holds

VOLUME_THRESHOLDS, RIGHT_IOU = (0.3, 0.5), 0.5

Words = tuple[int, int]  # a phrase's characters in its sentence
Boxes = Sequence[Sequence[float]]


class Overlap(NamedTuple):
    time: float  # tIoU
    volume: float  # vIoU


class Hit(NamedTuple):
    any_box: bool
    merged: bool


def tube_overlap(
    result: Document, sentence: str, words: Words, truth: Mapping[int, Boxes], times: np.ndarray
) -> Overlap:
    """Of the phrase's first track, within the first span of its first clause.

    `truth` has each frame of the true span, with the phrase's boxes in it, and `times` each frame's time.
    """
    place = _thing_at(result, sentence, words)
    queries = [query for query in result["queries"] if query["sentence"] == sentence]
    own = [query for query in queries if any(place in role["things"] for role in query["roles"])]
    spans = (own or queries)[0]["spans"]
    predicted = set(np.flatnonzero(holds(spans[0], times)).tolist()) if spans else set()
    shared, either = predicted & truth.keys(), predicted | truth.keys()
    track = {} if place is None else next(iter(_tracks(result, result["things"][place]["tracks"][:1])), {})
    pairs = [(frame, track[frame], box) for frame in shared & track.keys() for box in truth[frame]]
    best = np.zeros(len(times))
    if pairs:
        frames, found, true = map(np.array, zip(*pairs, strict=True))
        np.maximum.at(best, frames, iou(found, true))
    return Overlap(len(shared) / len(either), float(best.sum()) / len(either))


def tube_scores(overlaps: Sequence[Overlap]) -> dict[str, float]:
    """In percent, as Zhang et al. (2020) define them for VidSTG. The thresholds are strict."""
    time, volume = np.array(overlaps).T
    shares = {"m_tIoU": time, "m_vIoU": volume} | {f"vIoU@{at}": volume > at for at in VOLUME_THRESHOLDS}
    return {"sentences": len(overlaps)} | {name: 100 * float(one.mean()) for name, one in shares.items()}


def phrase_hit(result: Document, sentence: str, words: Words, boxes: Boxes) -> Hit:
    """In a photo: whether the first box is one of `boxes`, and whether those shown enclose the same."""
    place = _thing_at(result, sentence, words)
    if place is None or not (thing := result["things"][place])["tracks"]:
        return Hit(False, False)
    first, *shown = (track[0] for track in _tracks(result, [thing["tracks"][0], *thing["shown"]]))
    true = np.array(boxes)
    merged = iou(_around(np.array(shown or [first])), _around(true))
    return Hit(bool(iou(np.array(first), true).max() >= RIGHT_IOU), bool(merged >= RIGHT_IOU))


def phrase_scores(hits: Sequence[Hit]) -> dict[str, float]:
    """Recall at 1 in percent, by the two rules that are used on Flickr30k Entities."""
    return {"phrases": len(hits)} | dict(zip(Hit._fields, (100 * np.mean(hits, 0)).tolist(), strict=True))


def _thing_at(result: Document, sentence: str, words: Words) -> int | None:
    """The thing that holds the words, or the first in them, or the one that they stand for as a role."""
    (start, end), named = words, []
    for place, thing in enumerate(result["things"]):
        if thing["sentence"] == sentence and thing["start"] < end and start < thing["end"]:
            named.append((not (thing["start"] <= start and end <= thing["end"]), place))
    if named:
        return min(named)[1]
    roles = (role for query in result["queries"] if query["sentence"] == sentence for role in query["roles"])
    return next(
        (at for role in roles if (role["start"], role["end"]) == words for at in role["things"]), None
    )


def _tracks(result: Document, ids: Sequence[int]) -> list[dict[int, list[float]]]:
    boxes = {track["id"]: track["boxes"] for track in result["tracks"]}
    return [{box["frame"]: box["box"] for box in boxes[id]} for id in ids]


def _around(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
