"""The decoder: from a thing's score for each stored region to its tracks. K is keyframes, and N regions."""

from collections.abc import Sequence

import numpy as np

from vog.data.boxes import iou, share_inside
from vog.tracking.candidates import SAME_OBJECT, Candidates, Shot
from vog.tracking.chunks import Chunk, Regions
from vog.tracking.paths import all_paths, best_path
from vog.tracking.tracks import Track, make_track

CANDIDATES, MEMBERS = 8, 24  # regions of a keyframe that are tried for one object, and for several
FAINT, FAINT_MEMBER = 0.01, 0.1  # below this share of the shot's best score, a region counts against a track
GAIN = 1.5  # the weight of a log score against the costs
TAKEN_OVERLAP, HELD = 0.7, 0.7
RETURN_COST = 4.0  # of going on after a long absence
LOYALTY = 2.0  # the weight of looking unlike the keyframe in which the object is surest
USURPING = 4.0  # the weight of a link's cost beyond about twice that of the best link to its target
BIRTH_COST = 3.0  # of another member


def _gains(candidates: Candidates, faint: float) -> np.ndarray:
    scores = candidates.scores.clip(max=1)  # they are sums of chances
    with np.errstate(divide="ignore"):
        return GAIN * np.log(scores / (faint * scores.max()))


def _free(boxes: np.ndarray, taken: Sequence[Track]) -> np.ndarray:
    """[K, N]: false for padding, and for regions on an object that is taken."""
    free = (boxes[..., 2:] > boxes[..., :2]).min(axis=2)
    for track in taken:
        keys = np.flatnonzero(track.regions >= 0)
        free[keys] &= iou(boxes[keys, track.regions[keys], None], boxes[keys]) < TAKEN_OVERLAP
    return free


def _follow(candidates: Candidates, gains: np.ndarray) -> np.ndarray:
    """The best path, held to one object: one likely passer-by would be worth a jump between keyframes."""

    def return_costs(node: int, key: int) -> np.ndarray:
        left, place = divmod(node, candidates.regions.shape[1])
        return RETURN_COST + candidates.unlikeness(left, key)[place]

    # What was already there, beside the object, cannot be where the object went.
    links = candidates.link_costs
    cheapest = links.min(2, keepdims=True, initial=RETURN_COST)
    costs = links + USURPING * (links - 2 * cheapest - 0.5).clip(0)
    path = best_path(gains, costs, return_costs, RETURN_COST)
    surest = int(np.where(path >= 0, gains[range(len(path)), path], -np.inf).argmax())
    unlike = candidates.unlikeness(surest, slice(None))[:, path[surest]]  # [K, M]
    # Only against the likest candidate, since the object itself turns and the light changes.
    unlike -= unlike.min(1, keepdims=True, where=np.isfinite(gains), initial=unlike.max())
    return best_path(gains - LOYALTY * unlike, costs, return_costs, RETURN_COST)


def _one_by_one(candidates: Candidates, paths: list[np.ndarray], count: int) -> list[np.ndarray]:
    """`paths`, filled up to `count` with the best ones on other objects."""
    gains, boxes = _gains(candidates, FAINT), candidates.boxes
    while len(paths) < count:
        for path in paths:
            keys = np.flatnonzero(path >= 0)
            is_taken = iou(boxes[keys, path[keys], None], boxes[keys]) > SAME_OBJECT
            gains[keys] = np.where(is_taken, -np.inf, gains[keys])
        if gains.max() == -np.inf:
            break
        paths = [*paths, _follow(candidates, gains)]
    return paths


def _members(candidates: Candidates) -> list[np.ndarray]:
    gains = _gains(candidates, FAINT_MEMBER)
    overlaps = iou(candidates.boxes[:, :, None], candidates.boxes[:, None]) > SAME_OBJECT
    for place in range(gains.shape[1]):
        gains[:, place + 1 :][overlaps[:, place, place + 1 :] & np.isfinite(gains[:, place, None])] = -np.inf
    # A box around several likelier members is their group, and no member itself.
    holds = share_inside(candidates.boxes[:, None], candidates.boxes[:, :, None]) > HELD
    gains[(holds & (gains[:, None] > gains[:, :, None])).sum(2) > 1] = -np.inf
    # With few keyframes there is little to gain, so a member must cost less.
    return all_paths(gains, candidates.link_costs, BIRTH_COST * (1 - 0.9 / len(gains)))


def choose(
    chunks: Sequence[Chunk[Regions]],
    scores: np.ndarray,
    count: int | None = 1,
    taken: Sequence[Track] = (),
    least: int = 1,
) -> list[Track]:
    """A thing's tracks in consecutive chunks of one shot, best first: at most `count`, or with None, all.

    `scores` [K, N] are the chances that each region is the thing. No track is on the object of one in
    `taken`. Unlikely tracks make up the number `least`, as far as regions are left.
    """
    shot = Shot.of(chunks)
    boxes = shot.boxes(scores.shape[1])
    scores = np.where(_free(boxes, taken), scores, 0).astype(np.float64)
    candidates = Candidates(shot, scores, boxes, CANDIDATES + 2 * (least - 1) if count == 1 else MEMBERS)
    if not candidates.scores.any():
        return []
    paths = _one_by_one(candidates, [] if count == 1 else _members(candidates)[:count], least)
    return [make_track(candidates, path) for path in paths]
