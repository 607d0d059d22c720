"""What the loss compares logits with, and how much each logit counts (paper eq. 2)."""

import numpy as np

from vog.data.arrays import expand
from vog.data.boxes import iou
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.strategies import is_joined

RELEASED_ROLES = 5
RELEASED_BOXES = 4


def shown_clips(clips: np.ndarray, released: bool) -> np.ndarray:
    """The clips [B, C] to gather. The authors show a copy of the first in place of a missing one."""
    return np.where(clips < 0, clips[:, :1], clips) if released else clips


def loss_weights(store: Store, groups: Groups, real: np.ndarray, strategy: str, released: bool) -> np.ndarray:
    """Each group's weight [steps, batch] in the loss of its step; 0 where it is not `real`.

    Weights are fixed over the whole batch before it is shared out, so that the parts' losses add up to
    the same value however it is cut.
    """
    if not released:
        return real / real.sum(1, keepdims=True)
    clips = (groups.clips >= 0).sum(1)
    if is_joined(strategy):
        query, role = expand(store.roles.offsets, groups.queries)
        kept = role - store.roles.offsets[groups.queries][query] < RELEASED_ROLES
        boxed = store.roles.box_offsets[role + 1] > store.roles.box_offsets[role]
        terms = np.bincount(query, kept & boxed, len(clips)) * clips / groups.clips.shape[1]
    else:
        terms = RELEASED_ROLES * clips
    total = (terms.reshape(real.shape) * real).sum(1, keepdims=True)
    return real / np.where(total > 0, total, 1)


class Labeller:
    def __init__(self, store: Store, strategy: str, released: bool) -> None:
        self.roles, self.released = store.roles, released
        self.trains_verb = strategy == "sep" and not released  # the authors never add the verb loss
        if self.trains_verb:
            roles = store.roles
            owner, _ = expand(roles.offsets, np.arange(len(store.query_clips)))
            verbs = np.flatnonzero((roles.names == "V") & (np.diff(roles.lemma_offsets) > 0))
            self.verb = np.full(len(store.query_clips), -1, np.int64)  # [Q] lemma
            self.verb[owner[verbs]] = roles.lemma_codes[roles.lemma_offsets[verbs]]
            self.clip_count = len(store.clip_ids)
            self.clip_verbs = np.unique(self.verb * self.clip_count + store.query_clips)

    def __call__(
        self,
        groups: Groups,
        visual: dict[str, np.ndarray],
        weight: np.ndarray,
        query: np.ndarray,
        role: np.ndarray,
        real: int,
    ) -> dict[str, np.ndarray]:
        """Labels for `role` [R] (-1 for an empty slot) of `query` [R]. Rows from `real` on are padding."""
        present = groups.clips >= 0  # [B, C]
        target = groups.target[query]  # [R]
        known = visual["valid"][query] & present[query][:, :, None, None]  # [R, C, F, P]
        labels = np.zeros(known.shape, np.float32)

        rows = np.flatnonzero(role[:real] >= 0)
        owner, box = expand(self.roles.box_offsets, role[rows])
        row = rows[owner]  # [boxes]
        if self.released:
            kept = box - self.roles.box_offsets[role[row]] < RELEASED_BOXES
            row, box = row[kept], box[kept]
            # The authors match a box in every frame of the clip, not only in its own.
            proposals = visual["boxes"][query[row], target[row]]  # [boxes, F, P, 4]
            hit, frame, at = np.nonzero(iou(proposals, self.roles.boxes[box, None, None], True) > 0.5)
            role_weight = weight[query]
        else:
            frames = self.roles.frames[box]
            proposals = visual["boxes"][query[row], target[row], frames]  # [boxes, P, 4]
            hit, at = np.nonzero(iou(proposals, self.roles.boxes[box, None]) >= 0.5)
            frame = frames[hit]
            # The object may well be in the target's other frames, so they are not negatives.
            annotated = np.zeros((len(role), known.shape[2], 1), bool)
            annotated[row, frames] = True
            known[np.arange(len(role)), target] &= annotated
            role_weight = (weight / np.bincount(query[:real], minlength=len(weight)).clip(1))[query]
        labels[row[hit], target[row[hit]], frame, at] = 1
        known[real:] = False

        fields = {"labels": labels, "weights": known * role_weight.astype(np.float32)[:, None, None, None]}
        if self.trains_verb:
            verb = self.verb[groups.queries, None]
            wanted = verb * self.clip_count + groups.clips
            found = np.searchsorted(self.clip_verbs, wanted).clip(max=len(self.clip_verbs) - 1)
            fields["verb_labels"] = (self.clip_verbs[found] == wanted).astype(np.float32)
            fields["verb_weights"] = ((present & (verb >= 0)) * weight[:, None]).astype(np.float32)
        return fields
