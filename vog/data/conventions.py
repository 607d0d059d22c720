"""The choices that the paper leaves open in batching, labelling and weighing, as vog makes them.

`released.py` has the authors' own answers to the same questions. The axes are those of model/grounder.py.
"""

from collections import Counter

import numpy as np

from vog.data.arrays import expand, round_up
from vog.data.boxes import iou
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.vocabulary import UNKNOWN

MIN_COUNT = 2  # rarer words train the unknown word's embedding, which unseen words will need
USUAL_ROLES = 5  # batches of one shape are padded to a multiple of this


class Conventions:
    most_words: int | None = None  # of a query
    masks_padding = True  # otherwise empty slots and proposals are attended to, and can be picked
    trains_verb_score = True

    def vocabulary(self, store: Store) -> list[str]:
        roles = store.roles
        _, training_roles = expand(roles.offsets, store.rows("train"))
        _, words = expand(roles.word_offsets, training_roles)
        counts: Counter[str] = Counter()
        for word, count in zip(roles.word_list, np.bincount(roles.word_codes[words]), strict=False):
            counts[word.lower()] += int(count)
        return [UNKNOWN, *sorted(word for word, count in counts.items() if count >= MIN_COUNT)]

    def spelling(self, word: str) -> str:
        """As it is looked up in the vocabulary."""
        return word.lower()

    def has_verb_score(self, strategy: str) -> bool:
        """An untrained one would vote at random, so only SEP's models have it."""
        return strategy == "sep"

    def shown_clips(self, clips: np.ndarray) -> np.ndarray:
        """The clips [B, C] to gather, where -1 is a missing one."""
        return clips

    def padded_positions(self, positions: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The `positions` [B, C, F, P, 5], with those of padding as the model sees them."""
        return positions

    def slots(self, most_roles: int, static: bool) -> int:
        return round_up(most_roles, USUAL_ROLES) if static else most_roles

    def trained_slots(self, groundable: np.ndarray, strategy: str) -> np.ndarray:
        """The slots [B, K] that the loss covers."""
        return groundable

    def group_weights(self, store: Store, groups: Groups, real: np.ndarray, strategy: str) -> np.ndarray:
        """Each group's weight [steps, batch] in the loss of its step; 0 where it is not `real`.

        Weights are fixed over the whole batch before it is shared out, so that the parts' losses add up to
        the same value however it is cut.
        """
        return real / real.sum(1, keepdims=True)

    def role_weights(self, weight: np.ndarray, query: np.ndarray, real: int) -> np.ndarray:
        """[R]: the roles of a `query` [R] share its `weight` [B]. Rows from `real` on are padding."""
        return (weight / np.bincount(query[:real], minlength=len(weight)).clip(1))[query]

    def positives(
        self, proposals: np.ndarray, boxes: np.ndarray, frames: np.ndarray, ranks: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The box, the frame and the proposal of each match of `boxes` with their clips' `proposals`.

        Those are [boxes, F, P, 4]. Each box was drawn in one of `frames`, and has a rank among its role's.
        """
        box, at = np.nonzero(iou(proposals[np.arange(len(boxes)), frames], boxes[:, None]) >= 0.5)
        return box, frames[box], at

    def judged_frames(self, annotated: np.ndarray) -> np.ndarray:
        """The target's frames that count. The object may well be in those that are not `annotated`."""
        return annotated
