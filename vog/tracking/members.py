"""The paths of all members of a plural. K is keyframes, and M candidates in each."""

from itertools import pairwise

import numpy as np

from vog.data.boxes import iou, share_inside
from vog.tracking.candidates import REACH, SAME_OBJECT, Candidates, distance
from vog.tracking.paths import all_paths

HELD = 0.7  # this much of a box lies in the one that holds it
BIRTH_COST = 3.0  # of another member
ROUNDS = 4  # in which the paths so far tell how fast each member goes. More change little


def _speeds(candidates: Candidates, paths: list[np.ndarray], way: int) -> np.ndarray:
    """[K, M, 4] pixels a second, at which paths reach boxes: from the past, or the future if `way` is -1.

    It is NaN where no path comes.
    """
    speeds = np.full_like(candidates.boxes, np.nan)
    centres = np.tile(candidates.boxes[..., :2] + candidates.boxes[..., 2:], 2) / 2
    for path in paths:
        keys = np.flatnonzero(path >= 0)[::way]
        own = (
            np.diff(centres[keys, path[keys]], axis=0)
            / abs(np.diff(candidates.times[keys])).clip(1e-3)[:, None]
        )
        for before, now in pairwise(own):
            now += (before - now) / 2
        speeds[keys[1:], path[keys[1:]]] = own
    return speeds


def _paced(candidates: Candidates, paths: list[np.ndarray]) -> np.ndarray:
    """What is to add to each link's distance, if members keep their pace. In a crowd the flow blurs them."""
    boxes, times, by_flow = candidates.boxes, candidates.times.astype(np.float32), candidates.distances
    changes = np.zeros_like(by_flow)
    for way in 1, -1:
        speeds = _speeds(candidates, paths, way)
        known = np.argwhere(~np.isnan(speeds[..., 0]))
        for gap in range(REACH):
            others = known[:, 0] + way * (gap + 1)
            key, place = known[(others >= 0) & (others < len(times))].T
            other = key + way * (gap + 1)
            reached = boxes[key, place] + speeds[key, place] * abs(times[other] - times[key])[:, None]
            links = (other, gap, place) if way > 0 else (key, gap, slice(None), place)
            changes[links] += (distance(reached[:, None], boxes[other]) - by_flow[links]) / 4
    return changes


def members(candidates: Candidates, gains: np.ndarray) -> list[np.ndarray]:
    """Best first. `gains` [K, M] is what each candidate adds to a path."""
    boxes = candidates.boxes
    overlaps = iou(boxes[:, :, None], boxes[:, None]) > SAME_OBJECT
    for place in range(gains.shape[1]):
        gains[:, place + 1 :][overlaps[:, place, place + 1 :] & np.isfinite(gains[:, place, None])] = -np.inf
    # A box around several likelier members is their group, and no member itself.
    holds = share_inside(boxes[:, None], boxes[:, :, None]) > HELD
    gains[(holds & (gains[:, None] > gains[:, :, None])).sum(2) > 1] = -np.inf
    birth = BIRTH_COST * (1 - 0.9 / len(gains))  # with few keyframes there is little to gain
    paths = all_paths(gains, candidates.link_costs(candidates.distances), birth)
    changes = np.zeros_like(candidates.distances)
    for rounds in range(1, ROUNDS + 1):
        changes += _paced(candidates, paths)  # the latest alone would swing between two answers
        paths = all_paths(gains, candidates.link_costs(candidates.distances + changes / rounds), birth)
    return paths
