"""Whether each role is right, and in which clip it was grounded, by the paper's text.

A judge takes thresholds [T, 1] and returns a credit [T, R] and a code [T, R] for each role. A query is
consistent if its roles' codes agree, and in the right video if they equal the target's slot.
"""

from typing import TYPE_CHECKING

import numpy as np

from vog.data.arrays import expand, hashed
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

    def __init__(self, store: Store, picks: Picks) -> None:
        self.store, self.picks = store, picks
        self.owner, roles = groundable(store, picks.queries)
        self.place = roles - store.roles.offsets[picks.queries[self.owner]]  # [R] within its query
        self.target = picks.target[self.owner]
        self.rows = np.arange(len(roles))
        self.slots = np.argsort(hashed(roles[:, None], picks.clips[self.owner]), kind="stable")  # [R, C]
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
        slots = np.argsort(hashed(self.picks.queries[:, None], self.picks.clips), kind="stable")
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
