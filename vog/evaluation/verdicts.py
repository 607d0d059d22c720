"""Whether each role is right, and in which clip it was grounded: by the paper's text and by its code.

Both judges take thresholds [T, 1] and return a credit [T, R] and a code [T, R] for each role. A query is
consistent if its roles' codes agree, and in the right video if they equal the target's slot.
"""

from typing import TYPE_CHECKING

import numpy as np

from vog.data.arrays import expand, mix
from vog.data.boxes import iou
from vog.evaluation.picks import Picks, groundable

if TYPE_CHECKING:
    from vog.data.store import Store

NOWHERE = -(2**15)  # the code of a role that is grounded in no clip
IOU = 0.5


class Evidence:
    """What the picks say about each role at any threshold.

    Each role sees the clips in an order of its own, drawn from their identities. The first of equal
    scores then wins, and slots decide nothing.
    """

    def __init__(self, store: "Store", picks: Picks) -> None:
        self.store, self.picks = store, picks
        self.owner, roles = groundable(store, picks.queries)
        self.place = roles - store.roles.offsets[picks.queries[self.owner]]  # [R] within its query
        self.target = picks.target[self.owner]
        self.rows = np.arange(len(roles))
        self.slots = np.argsort(mix(roles[:, None], picks.clips[self.owner]), kind="stable")  # [R, C]
        self.scores = picks.scores[self.rows[:, None], self.slots]  # [R, C, F]
        self.is_target = self.slots == self.target[:, None]  # [R, C]
        self.own = picks.scores[self.rows, self.target]  # [R, F] the target clip's scores
        self.best_slot = self.slots[self.rows, self.scores.max(2).argmax(1)]

        role, box = expand(store.roles.box_offsets, roles)
        frame = store.roles.frames[box]
        overlap = iou(picks.boxes[role, self.target[role], frame], store.roles.boxes[box])
        self.annotated = np.zeros(self.own.shape, bool)
        self.annotated[role, frame] = True
        self.overlap = np.zeros(self.own.shape, overlap.dtype)  # [R, F] with the role's nearest box there
        np.maximum.at(self.overlap, (role, frame), overlap * (self.own[role, frame] > -np.inf))

    def chosen(self, clip_scores: np.ndarray) -> np.ndarray:
        """[R] the slot that SEP chooses for each role's query."""
        slots = np.argsort(mix(self.picks.queries[:, None], self.picks.clips), kind="stable")
        best = np.take_along_axis(clip_scores, slots, 1).argmax(1)
        return slots[self.owner, best[self.owner]]

    def frame_winners(self) -> tuple[np.ndarray, np.ndarray]:
        """[R, F] the best score of each SPAT frame, and whether it is the target's."""
        return self.scores.max(1), np.take_along_axis(self.is_target, self.scores.argmax(1), 1)


def top1(e: Evidence) -> np.ndarray:
    return (e.best_slot == e.target) * (e.overlap >= IOU).sum(1) / e.annotated.sum(1)


def paper(e: Evidence, strategy: str, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hits = np.where(e.overlap >= IOU, e.own, -np.inf)
    share = sum(frame > thresholds for frame in hits.T) / e.annotated.sum(1)
    if strategy in ("svsq", "sep"):
        chosen = e.chosen(e.picks.paper_clip_scores)
        return share * (chosen == e.target), np.broadcast_to(chosen, share.shape)
    if strategy == "temp":
        alarm = np.where(e.is_target, -np.inf, e.scores.max(2)).max(1)
    else:
        best, target_wins = e.frame_winners()
        alarm = np.where(target_wins, -np.inf, best).max(1)
    return share * (alarm <= thresholds), np.where(e.scores.max((1, 2)) > thresholds, e.best_slot, NOWHERE)


def released(e: Evidence, strategy: str, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
