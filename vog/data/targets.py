"""What the loss compares logits with, and how much each logit counts (paper eq. 2)."""

import numpy as np

from vog.data.arrays import expand
from vog.data.conventions import Conventions
from vog.data.sampling import Groups
from vog.data.store import Store


class Targets:
    def __init__(self, store: Store, strategy: str, conventions: Conventions) -> None:
        self.roles, self.conventions = store.roles, conventions
        self.trains_verb = strategy == "sep" and conventions.trains_verb_score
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
        frames, ranks = self.roles.frames[box], box - self.roles.box_offsets[role[row]]
        proposals = visual["boxes"][query[row], target[row]]  # [boxes, F, P, 4]
        hit, frame, at = self.conventions.positives(proposals, self.roles.boxes[box], frames, ranks)
        labels[row[hit], target[row[hit]], frame, at] = 1
        annotated = np.zeros((len(role), known.shape[2], 1), bool)
        annotated[row, frames] = True
        known[np.arange(len(role)), target] &= self.conventions.judged_frames(annotated)
        known[real:] = False

        role_weight = self.conventions.role_weights(weight, query, real)
        fields = {"labels": labels, "weights": known * role_weight.astype(np.float32)[:, None, None, None]}
        if self.trains_verb:
            verb = self.verb[groups.queries, None]
            wanted = verb * self.clip_count + groups.clips
            found = np.searchsorted(self.clip_verbs, wanted).clip(max=len(self.clip_verbs) - 1)
            fields["verb_labels"] = (self.clip_verbs[found] == wanted).astype(np.float32)
            fields["verb_weights"] = ((present & (verb >= 0)) * weight[:, None]).astype(np.float32)
        return fields
