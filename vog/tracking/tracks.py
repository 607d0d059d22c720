"""From a region at some keyframes to a box in every frame. K is a shot's keyframes and T a track's frames."""

from dataclasses import dataclass

import numpy as np

from vog.data.boxes import iou, share_inside
from vog.tracking.candidates import Candidates
from vog.tracking.chunks import Regions

STEADYING = 0.5  # the weight of a neighbouring keyframe's box, where the flow agrees with it
TIGHTNESS, TIGHTNESS_BETWEEN = 0.9, 0.5  # the weight of the outliner's box against the detector's
TIGHT_OVERLAP = 0.75  # a tight box that overlaps a candidate less is of another object, or of a part
IN_VIEW = 0.3  # of a box lies in the picture while its object counts as there
BORDER = 0.01  # of a side. An edge this near it is where the picture ends, and not the object
HIDDEN_OVERLAP = 0.3  # an object is hidden at a keyframe where no region overlaps its place this much


@dataclass(frozen=True)
class Track:
    """One object in one shot."""

    regions: np.ndarray  # [K] its place among each keyframe's regions, or -1
    frames: np.ndarray  # [T] numbers, which skip those where it is hidden
    times: np.ndarray  # [T] seconds
    boxes: np.ndarray  # [T, 4] pixels
    score: float  # the mean, over its keyframes, of the summed scores of the regions on it
    motion: float  # its own mean speed, without the camera's, in picture sides a second


def _at(frames: np.ndarray, known: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(frames, known, edge) for edge in boxes.T], axis=1)


def _steadied(
    boxes: np.ndarray, from_before: np.ndarray, from_after: np.ndarray, joined: np.ndarray
) -> np.ndarray:
    """Averages each box [K, 4] with its neighbours' carried boxes, as far as the flow explains the track."""
    total, weights = boxes.copy(), np.ones((len(boxes), 1))
    agreement = (iou(from_before, boxes[1:]) + iou(from_after, boxes[:-1])) / 2
    weight = (STEADYING * joined * agreement**4)[:, None]
    total[1:] += weight * from_before
    total[:-1] += weight * from_after
    weights[1:] += weight
    weights[:-1] += weight
    return total / weights


def _tightened(boxes: np.ndarray, found: list[Regions], numbers: np.ndarray) -> np.ndarray:
    """Each box [K, 4] moves to its object's tight one. Those with none follow their neighbours a little."""
    tight = np.full_like(boxes, np.nan)
    for box, own, regions in zip(boxes, tight, found, strict=True):
        if regions.tight is not None:
            own[:] = regions.tight[np.nan_to_num(iou(box, regions.tight)).argmax()]
    if not (known := iou(boxes, tight) > TIGHT_OVERLAP).any():
        return boxes
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    moves = _at(numbers, numbers[known], ((tight - boxes) / sides)[known])
    return boxes + np.where(known, TIGHTNESS, TIGHTNESS_BETWEEN)[:, None] * moves * sides


def make_track(candidates: Candidates, path: np.ndarray, tighten: bool) -> Track:
    """`path` [K] holds a candidate for each keyframe, or -1."""
    shot, keys = candidates.shot, np.flatnonzero(path >= 0)
    chosen, numbers = path[keys], shot.keyframes[keys]
    boxes, (backward, onward) = candidates.boxes[keys, chosen], candidates.shifts[:, keys, chosen]
    shifts = {-1: backward, 1: onward}
    boxes = _steadied(boxes, (boxes + onward)[:-1], (boxes + backward)[1:], np.diff(keys) == 1)
    if tighten:
        boxes = _tightened(boxes, [shot.regions[key] for key in keys], numbers)

    # It is taken to come and go halfway between a keyframe that shows it and one that does not,
    halfway = np.r_[shot.frames[0], (shot.keyframes[1:] + shot.keyframes[:-1]) / 2, shot.frames[-1]]
    ends = halfway[[keys[0], keys[-1] + 1]]
    for end in 0, -1:  # unless the flow shows when it crosses the picture's side
        if trail := candidates.trails[keys[end]]:
            is_in = share_inside(boxes[end] + trail.shifts[:, chosen[end]], np.r_[0, 0, trail.size]) > IN_VIEW
            if is_in[trail.frames.searchsorted(numbers[end])] and not is_in[end]:
                ends[end] = trail.frames[is_in][end]
    span = slice(shot.frames.searchsorted(ends[0]), shot.frames.searchsorted(ends[1], "right"))
    frames, times = shot.frames[span], shot.times[span]
    drawn = _at(frames, numbers, boxes)
    shown = np.ones(len(frames), bool)
    for key in np.setdiff1d(np.arange(keys[0], keys[-1]), keys):
        place = frames.searchsorted(shot.keyframes[key])
        if iou(drawn[place], shot.regions[key].boxes).max(initial=0) < HIDDEN_OVERLAP:
            shown[frames.searchsorted(halfway[key]) : frames.searchsorted(halfway[key + 1], "right")] = False

    motions, limit = [], None
    trusts = {side: iou(boxes + own, np.roll(boxes, -side, 0)) ** 0.5 for side, own in shifts.items()}
    for at, (key, candidate) in enumerate(zip(keys, chosen, strict=True)):
        if (trail := candidates.trails[key]) is None:
            continue
        motions.append(trail.motion[candidate])
        limit = trail.size * 2
        reach = slice(frames.searchsorted(trail.frames[0]), frames.searchsorted(trail.frames[-1], "right"))
        carried = _at(frames[reach], trail.frames, trail.shifts[:, candidate])
        here = frames[reach].searchsorted(numbers[at])
        is_own = abs(boxes[at] / limit - [0, 0, 1, 1]) > BORDER
        for side, part in (-1, slice(here)), (1, slice(here + 1, None)):
            if 0 <= at + side < len(keys):
                # Only the trail's bends count, since the line between two keyframes cannot drift.
                share = (frames[reach][part, None] - numbers[at]) / (numbers[at + side] - numbers[at])
                trust = trusts[side][at] * is_own * (keys[at + side] == key + side)
                carried[part] = trust * (1 - share) * (carried[part] - share * shifts[side][at])
        drawn[reach] += carried
    drawn = drawn.clip(0, limit) if limit else drawn
    shown &= (drawn[:, 2:] > drawn[:, :2]).all(axis=1)
    regions = np.full(len(path), -1)
    regions[keys] = candidates.regions[keys, chosen]
    score, motion = candidates.mass[keys, chosen].clip(max=1).mean(), np.mean(motions or 0)
    return Track(
        regions, frames[shown], times[shown], drawn[shown].astype(np.float32), float(score), float(motion)
    )
