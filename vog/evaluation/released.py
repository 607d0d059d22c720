"""The judge of credit.py as the authors' released evaluator has it, from which their tables come."""

import numpy as np

from vog.data.arrays import expand
from vog.evaluation.credit import IOU, NOWHERE, Evidence


def credit(e: Evidence, strategy: str, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hits = np.where(e.overlap > IOU, e.own, -np.inf)
    if strategy == "spat":
        best, target_wins = e.frame_winners()
        weakest = np.where(e.annotated, np.where(target_wins, hits, -np.inf), np.inf).min(1)
        alarm = np.where(e.annotated | target_wins, -np.inf, best).max(1)
        right = (weakest > thresholds) & (alarm <= thresholds)
        # Their code takes a negated frame number for the clip of a role that failed.
        elsewhere = np.where(e.annotated, -1, np.maximum(best, 0)).argmax(1)
        return right, np.where(right, e.target, np.where(e.annotated.all(1), -5, -elsewhere))
    hit = hits.max(1) > thresholds
    if strategy == "temp":
        rival = _loudest_rival(e, thresholds)
        right = hit & (rival == NOWHERE)
        return right, np.where(right, e.target, rival)
    chosen = e.chosen(e.picks.released_clip_scores)
    return hit & (chosen == e.target), np.broadcast_to(chosen, hit.shape)


def _loudest_rival(e: Evidence, thresholds: np.ndarray) -> np.ndarray:
    """[T, R] the distractor with the highest score in the first of its own annotated frames that fires."""
    clips = e.picks.clips[e.owner[:, None], e.slots]
    role, slot = np.nonzero(~e.is_target & (clips >= 0))
    rival, box = expand(e.store.annotations.offsets, clips[role, slot])
    unlisted = np.iinfo(np.int64).max
    listed_at = np.full(e.scores.shape, unlisted)
    np.minimum.at(listed_at, (role[rival], slot[rival], e.store.annotations.frames[box]), box)
    in_order = np.take_along_axis(np.where(listed_at < unlisted, e.scores, -np.inf), listed_at.argsort(), 2)

    first = np.full((len(thresholds), *clips.shape), -np.inf, np.float32)  # [T, R, C]
    for frame in np.ascontiguousarray(np.moveaxis(in_order, 2, 0))[::-1]:
        np.copyto(first, frame, where=frame > thresholds[..., None])
    fires = in_order.max((1, 2)) > thresholds
    return np.where(fires, e.slots[e.rows, first.argmax(2)], NOWHERE)
