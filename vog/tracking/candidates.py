"""The few regions of each keyframe that could be a thing, and how unlikely it is that two are one object.

K is keyframes, N regions and M candidates in each, G the keyframes that a link can reach back, and D a look's
width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vog.data.boxes import iou
from vog.tracking.chunks import STRIPES, Chunk, Regions, Trail
from vog.tracking.colours import colour_distance

REACH = 6
# Costs are in the units of a log score.
PLACE_COST, LOOK_COST, COLOUR_COST, SKIP_COST = 2.0, 1.0, 0.05, 0.15
COASTING, STILL = 0.1, 0.2  # added to the distance if a box keeps its earlier speed, or stays where it is
HOPE = 0.6  # the weight of the least distance, against the mean of the forward and the backward one
SAME_OBJECT = 0.5  # boxes that overlap more than this pool their scores, and are averaged


@dataclass(frozen=True)
class Shot:
    """Consecutive chunks as one."""

    frames: np.ndarray
    times: np.ndarray
    keyframes: np.ndarray
    regions: list[Regions]
    trails: list[bytes]

    @classmethod
    def of(cls, chunks: Sequence[Chunk[Regions]]) -> Shot:
        if len({chunk.shot for chunk in chunks}) != 1:
            raise ValueError("Tracks are made from the chunks of one shot.")
        frames, times, keyframes = (
            np.concatenate([getattr(chunk, name) for chunk in chunks])
            for name in ("frames", "times", "keyframes")
        )
        regions = [found for chunk in chunks for found in chunk.regions]
        return cls(frames, times, keyframes, regions, [trail for chunk in chunks for trail in chunk.trails])

    def time(self, frames: np.ndarray) -> np.ndarray:
        return np.interp(frames, self.frames, self.times)

    def boxes(self, width: int) -> np.ndarray:
        """[K, width, 4], padded with zeros."""
        boxes = np.zeros((len(self.regions), width, 4), np.float32)
        for row, found in zip(boxes, self.regions, strict=True):
            row[: len(found.boxes)] = found.boxes[:width]
        return boxes


class Candidates:
    """The `most` best regions of each keyframe, by `scores` [K, N], with `boxes` [K, N, 4].

    `regions` [K, M] are their places, and -1 where there are fewer. A candidate's box is the mean of the
    boxes on its object, weighted by their scores. Its `mass` is the sum of those scores, and in its `scores`
    each counts only as far as it overlaps.
    """

    def __init__(self, shot: Shot, scores: np.ndarray, boxes: np.ndarray, most: int) -> None:
        order = np.argsort(-scores, axis=1, kind="stable")[:, :most]
        regions = np.where(np.take_along_axis(scores, order, axis=1) > 0, order, -1)
        self.shot, self.regions, self.times = shot, regions, shot.time(shot.keyframes)
        overlaps = iou(np.take_along_axis(boxes, order[..., None], axis=1)[:, :, None], boxes[:, None])
        pooled = scores[:, None] * (overlaps > SAME_OBJECT) * (regions >= 0)[..., None]  # [K, M, N]
        votes = pooled * overlaps
        self.mass, self.scores = pooled.sum(axis=2), votes.sum(axis=2)
        self.boxes = (votes @ boxes / self.scores.clip(1e-300)[..., None]).astype(np.float32)
        self.looks = np.zeros((*regions.shape, shot.regions[0].looks.shape[-1]), np.float32)
        self.shifts = np.zeros((2, *self.boxes.shape), np.float32)  # at the trail's first and last frames
        self.colours = np.zeros((*regions.shape, STRIPES, 3), np.uint8)
        self.trails: list[Trail | None] = []
        for key, (found, packed) in enumerate(zip(shot.regions, shot.trails, strict=True)):
            real = regions[key] >= 0
            kept = regions[key, real]
            self.looks[key, real] = found.looks[kept]
            self.trails.append(trail := Trail.unpack(packed, regions[key]) if packed and len(kept) else None)
            if trail:
                self.shifts[:, key], self.colours[key] = trail.shifts[[0, -1]], trail.colours
        self.looks /= np.sqrt(np.einsum("kmd,kmd->km", self.looks, self.looks))[..., None] + 1e-6

    def _links(self, measure: Callable[[slice, slice, np.ndarray], np.ndarray]) -> np.ndarray:
        """[K, G, M, M]: [k, g, a, b] leads from candidate a of keyframe k - 1 - g to b of keyframe k.

        `measure` gets the early keyframes, the late ones, and the seconds [..., 1, 1] between them.
        """
        count, width = self.regions.shape
        links = np.full((count, REACH, width, width), np.inf, np.float32)
        for gap in range(1, min(REACH, count - 1) + 1):
            seconds = (self.times[gap:] - self.times[:-gap]).astype(np.float32)[:, None, None]
            links[gap:, gap - 1] = measure(slice(None, -gap), slice(gap, None), seconds)
        return links

    @cached_property
    def distances(self) -> np.ndarray:
        """For each link, how far the flow carries either box from the other."""
        gaps = np.diff(self.times).clip(1e-3).astype(np.float32)[:, None, None]
        onward = np.pad(self.shifts[1, :-1] / gaps, ((0, 1), (0, 0), (0, 0)))  # pixels a second
        backward = np.pad(self.shifts[0, 1:] / gaps, ((1, 0), (0, 0), (0, 0)))

        def measure(early: slice, late: slice, seconds: np.ndarray) -> np.ndarray:
            first, second = self.boxes[early], self.boxes[late]
            forwards = _miss(first, onward[early] * seconds, backward[early] * seconds, second)
            backwards = _miss(second, backward[late] * seconds, onward[late] * seconds, first).mT
            # The flow can lose an object from either side, and a camera can follow what the flow cannot.
            least = np.minimum(
                np.minimum(forwards, backwards), distance(first[:, :, None], second[:, None]) + STILL
            )
            return HOPE * least + (1 - HOPE) * (forwards + backwards) / 2

        return self._links(measure)

    @cached_property
    def _unlikenesses(self) -> np.ndarray:
        return self._links(lambda early, late, _: self.unlikeness(early, late))

    def link_costs(self, distances: np.ndarray) -> np.ndarray:
        skipped = np.arange(REACH, dtype=np.float32)[:, None, None]
        return (
            PLACE_COST * np.log1p(distances / (1 + skipped) ** 0.5) + self._unlikenesses + SKIP_COST * skipped
        )

    def unlikeness(self, early: slice | tuple[int, slice], late: int | slice) -> np.ndarray:
        """[..., M, M]: what it costs that the `early` and the `late` candidates look different."""
        colours = colour_distance(self.colours[early], self.colours[late])
        return LOOK_COST * (1 - self.looks[early] @ self.looks[late].mT) + COLOUR_COST * colours


def _miss(boxes: np.ndarray, shifts: np.ndarray, opposite: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How far carried boxes land from the targets.

    What passes in front of an object drags its box along. Then its motion on the `opposite` side tells more.
    """
    coasted = boxes - np.tile(opposite[..., :2] + opposite[..., 2:], 2) / 2
    carried, kept_on = (distance(moved[:, :, None], targets[:, None]) for moved in (boxes + shifts, coasted))
    return np.minimum(carried, kept_on + COASTING)


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How far the edges of boxes [..., 4] are apart, in their own sides. They are broadcast."""

    def along(axis: int) -> np.ndarray:
        low, high, other_low, other_high = a[..., axis], a[..., axis + 2], b[..., axis], b[..., axis + 2]
        sides = np.sqrt((high - low).clip(1)) * np.sqrt((other_high - other_low).clip(1))
        return (np.abs(low - other_low) + np.abs(high - other_high)) / sides

    return (along(0) + along(1)) / 2
