"""The few regions of each keyframe that could be a thing, and how unlikely it is that two are one object.

K is keyframes, N regions and M candidates in each, G the keyframes that a link can reach back, and D a look's
width.
"""

from collections.abc import Sequence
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

    @cached_property
    def link_costs(self) -> np.ndarray:
        """[K, G, M, M]: [k, g, a, b] leads from candidate a of keyframe k - 1 - g to b of keyframe k."""
        count, width = self.regions.shape
        costs = np.full((count, REACH, width, width), np.inf, np.float32)
        gaps = np.diff(self.times).clip(1e-3).astype(np.float32)[:, None, None]
        onward = np.pad(self.shifts[1, :-1] / gaps, ((0, 1), (0, 0), (0, 0)))  # pixels a second
        backward = np.pad(self.shifts[0, 1:] / gaps, ((1, 0), (0, 0), (0, 0)))
        for gap in range(1, min(REACH, count - 1) + 1):
            seconds = (self.times[gap:] - self.times[:-gap]).astype(np.float32)[:, None, None]
            early, late = self.boxes[:-gap], self.boxes[gap:]
            forwards = _miss(early, onward[:-gap] * seconds, backward[:-gap] * seconds, late)
            backwards = _miss(late, backward[gap:] * seconds, onward[gap:] * seconds, early).mT
            # The flow can lose an object from either side, and a camera can follow what the flow cannot.
            least = np.minimum(np.minimum(forwards, backwards), _distance(early, late) + STILL)
            distance = (HOPE * least + (1 - HOPE) * (forwards + backwards) / 2) / gap**0.5
            costs[gap:, gap - 1] = (
                PLACE_COST * np.log1p(distance)
                + self.unlikeness(slice(None, -gap), slice(gap, None))
                + SKIP_COST * (gap - 1)
            )
        return costs

    def unlikeness(self, early: int | slice, late: int | slice) -> np.ndarray:
        """[..., M, M]: what it costs that the candidates of these keyframes look different."""
        colours = colour_distance(self.colours[early], self.colours[late])
        return LOOK_COST * (1 - self.looks[early] @ self.looks[late].mT) + COLOUR_COST * colours


def _miss(boxes: np.ndarray, shifts: np.ndarray, opposite: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How far carried boxes land from the targets.

    What passes in front of an object drags its box along. Then its motion on the `opposite` side tells more.
    """
    coasted = boxes - np.tile(opposite[..., :2] + opposite[..., 2:], 2) / 2
    return np.minimum(_distance(boxes + shifts, targets), _distance(coasted, targets) + COASTING)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[K, M, M] between boxes [K, M, 4]: how far their edges are apart, in their own sides."""
    total = np.zeros((*a.shape[:2], b.shape[1]), np.float32)
    for axis in range(2):
        low, high = a[:, :, None, axis], a[:, :, None, axis + 2]
        other_low, other_high = b[:, None, :, axis], b[:, None, :, axis + 2]
        sides = np.sqrt((high - low).clip(1) * (other_high - other_low).clip(1))
        total += (np.abs(low - other_low) + np.abs(high - other_high)) / sides
    return total / 2
