"""From a sentence and its target's box in each frame, to a record with seconds and a phrase."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from vog import documents, progress
from vog.language.labeller import check_sentence, load_labeller
from vog.video.clips import ROUNDING
from vog.video.decode import BadVideo
from vog.video.labels.records import Record
from vog.video.sources import open_video

QUESTION = re.compile(r"\s*(whom?|what)\b", re.IGNORECASE)
_BATCH = 256


@dataclass
class Tube:
    """Frames count from 0 in the whole video."""

    where: str
    clip: Record  # id, video, split and source
    sentence: str
    frames: range
    boxes: dict[int, list[float]]  # as `relative` gives them
    part: range | None = None  # of the video, if the clip is not all of it


def relative(corners: list[float], width: float, height: float) -> list[float]:
    """From 0 to 1, so that a box also fits a video that was resized, or whose pixels are not square."""
    return [at / side for at, side in zip(corners, (width, height) * 2, strict=True)]


def has_area(box: list[float]) -> bool:
    return box[0] < box[2] and box[1] < box[3]


def tube_records(tubes: Iterator[Tube]) -> Iterator[tuple[str, Record]]:
    """The benchmarks do not mark the target's words. They are the question word, or the first noun phrase."""
    labeller = load_labeller()
    with ThreadPoolExecutor() as pool, progress.bar(desc="Importing", unit="sentence", delay=2) as bar:
        while batch := list(islice(tubes, _BATCH)):
            for tube in batch:
                with documents.errors_at(tube.where):
                    check_sentence(tube.sentence)
            videos = list(dict.fromkeys(tube.clip["video"] for tube in batch))
            edges = dict(zip(videos, pool.map(_edges, videos), strict=True))
            for tube, reading in zip(batch, labeller.parse([one.sentence for one in batch]), strict=True):
                asked, first = QUESTION.match(tube.sentence), reading.things[0]
                words = asked.span(1) if asked else (first.start, first.end)
                boxes = [
                    {"span": words, "frame": n, "box": box} for n, box in tube.boxes.items() if has_area(box)
                ]
                record = tube.clip | {"sentence": tube.sentence, "box_format": "0-1", "boxes": boxes}
                if (times := edges[tube.clip["video"]]) is not None:
                    record["during"] = _seconds(tube.frames, times)
                    if tube.part:
                        record["start"], record["end"] = _seconds(tube.part, times)
                yield tube.where, record
            bar.update(len(batch))


def _edges(url: str) -> np.ndarray | None:
    """When each frame starts, and the last one ends. The rates that benchmarks state drift from these."""
    try:
        video = open_video(url)
    except BadVideo:
        return None  # `from_videos` lists it
    return np.append(video.times, video.duration)


def _seconds(frames: range, edges: np.ndarray) -> tuple[float, float]:
    """It ends just before the next frame, since a frame at the very end of a span could be meant too."""
    first = min(frames.start, len(edges) - 2)
    return float(edges[first]), float(edges[min(frames.stop, len(edges) - 1)]) - 2 * ROUNDING
