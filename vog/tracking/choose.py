"""The decoder: from a thing's score for each stored region to its tracks. K is keyframes, and N regions."""

from collections.abc import Sequence

import numpy as np

from vog.data.boxes import iou
from vog.tracking.candidates import SAME_OBJECT, Candidates, Shot
from vog.tracking.chunks import Chunk, Regions
from vog.tracking.members import members
from vog.tracking.paths import best_path
from vog.tracking.tracks import Track, make_track

CANDIDATES, MEMBERS = 8, 24  # regions of a keyframe that are tried for one object, and for several
FAINT, FAINT_MEMBER = 0.01, 0.1  # below this share of the shot's best score, a region counts against a track
GAIN = 1.5  # the weight of a log score against the costs
TAKEN_OVERLAP = 0.7
RETURN_COST = 4.0  # of going on after a long absence
LOYALTY = 2.0  # the weight of looking unlike the keyframe in which the object is surest
USURPING = 4.0  # the weight of a link's cost beyond about twice that of the best link to its target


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


def _follow(candidates: Candidates, gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The best path, held to one object: one likely passer-by would be worth a jump between keyframes."""

    def unlike(node: int, keys: int | slice) -> np.ndarray:
        key, place = divmod(node, gains.shape[1])
        return candidates.unlikeness((key, slice(place, place + 1)), keys)[..., 0, :]

    def return_costs(node: int, key: int) -> np.ndarray:
        return RETURN_COST + unlike(node, key)

    path = best_path(gains, costs, return_costs, RETURN_COST)
    surest = int(np.where(path >= 0, gains[range(len(path)), path], -np.inf).argmax())
    strange = unlike(surest * gains.shape[1] + path[surest], slice(None))  # [K, M]
    # Only against the likest candidate, since the object itself turns and the light changes.
    strange -= strange.min(1, keepdims=True, where=np.isfinite(gains), initial=strange.max())
    return best_path(gains - LOYALTY * strange, costs, return_costs, RETURN_COST)


def _one_by_one(candidates: Candidates, paths: list[np.ndarray], count: int) -> list[np.ndarray]:
    """`paths`, filled up to `count` with the best ones on other objects."""
    if len(paths) >= count:
        return paths
    gains, boxes = _gains(candidates, FAINT), candidates.boxes
    # What was already there, beside the object, cannot be where the object went.
    links = candidates.link_costs(candidates.distances)
    costs = links + USURPING * (links - 2 * links.min(2, keepdims=True, initial=RETURN_COST) - 0.5).clip(0)
    while len(paths) < count:
        for path in paths:
            keys = np.flatnonzero(path >= 0)
            is_taken = iou(boxes[keys, path[keys], None], boxes[keys]) > SAME_OBJECT
            gains[keys] = np.where(is_taken, -np.inf, gains[keys])
        if gains.max() == -np.inf:
            break
        paths = [*paths, _follow(candidates, gains, costs)]
    return paths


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
    paths = _one_by_one(
        candidates, [] if count == 1 else members(candidates, _gains(candidates, FAINT_MEMBER))[:count], least
    )
    # The members of a group hide each other, and their outlines would hold only what shows.
    return [make_track(candidates, path, tighten=count == 1) for path in paths]
