"""How the authors' released code batches, labels and weighs: all that `released=true` changes.

Their metric is in evaluation/released.py. docs/asrl.md sets both beside the paper's text.
"""

import numpy as np

from vog.config import Config
from vog.data.arrays import expand
from vog.data.boxes import iou
from vog.data.conventions import Conventions
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.strategies import is_joined
from vog.data.vocabulary import UNKNOWN

MOST_ROLES, MOST_BOXES = 5, 4  # that they read of a query, and of a role


class Released(Conventions):
    most_words = 20
    masks_padding = False
    trains_verb_score = False

    def vocabulary(self, store: Store) -> list[str]:
        return [UNKNOWN, *store.vocabulary] if store.vocabulary else super().vocabulary(store)

    def spelling(self, word: str) -> str:
        return word

    def has_verb_score(self, strategy: str) -> bool:
        return not is_joined(strategy)

    def shown_clips(self, clips: np.ndarray) -> np.ndarray:
        """A copy of the first stands in for a missing one."""
        return np.where(clips < 0, clips[:, :1], clips)

    def padded_positions(self, positions: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Padding lies in its clip's first frame."""
        positions[..., 4] = np.where(valid, positions[..., 4], positions[:, :, :1, :, 4])
        return positions

    def slots(self, most_roles: int, static: bool) -> int:
        return MOST_ROLES

    def trained_slots(self, groundable: np.ndarray, strategy: str) -> np.ndarray:
        """Under SVSQ and SEP, even empty slots are trained towards 0."""
        return groundable | (not is_joined(strategy))

    def group_weights(self, store: Store, groups: Groups, real: np.ndarray, strategy: str) -> np.ndarray:
        """Every role of the batch counts alike, and not every query."""
        clips = (groups.clips >= 0).sum(1)
        if is_joined(strategy):
            query, role = expand(store.roles.offsets, groups.queries)
            kept = role - store.roles.offsets[groups.queries][query] < MOST_ROLES
            boxed = store.roles.box_offsets[role + 1] > store.roles.box_offsets[role]
            terms = np.bincount(query, kept & boxed, len(clips)) * clips / groups.clips.shape[1]
        else:
            terms = MOST_ROLES * clips
        total = (terms.reshape(real.shape) * real).sum(1, keepdims=True)
        return real / np.where(total > 0, total, 1)

    def role_weights(self, weight: np.ndarray, query: np.ndarray, real: int) -> np.ndarray:
        return weight[query]

    def positives(
        self, proposals: np.ndarray, boxes: np.ndarray, frames: np.ndarray, ranks: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """A box is matched in every frame of its clip, and not only in its own."""
        overlaps = iou(proposals, boxes[:, None, None], True)
        return np.nonzero((overlaps > 0.5) & (ranks < MOST_BOXES)[:, None, None])

    def judged_frames(self, annotated: np.ndarray) -> np.ndarray:
        return np.ones_like(annotated)


def conventions_of(config: Config) -> Conventions:
    return Released() if config.released else Conventions()
