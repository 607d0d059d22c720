"""Where a run's accuracy goes: by role, by verb and by kind of error. All of it follows the `paper` row."""

from dataclasses import dataclass

import numpy as np

from vog.data.boxes import iou
from vog.data.gather import gather
from vog.data.store import Store
from vog.evaluation.credit import IOU, NOWHERE, Evidence, paper
from vog.evaluation.picks import Picks, groundable
from vog.evaluation.predict import Evaluation

# An annotated frame of a role has the first of these that applies.
OUTCOMES = {
    "right": "the pick has IoU of 0.5 or more, and no other clip is preferred",
    "no good proposal": "no proposal in the frame has IoU of 0.5, so no model could be right",
    "wrong clip": "the role was grounded in a distractor",
    "wrong box": "the pick in the target clip is on something else",
    "below threshold": "the pick is right, but its score is too low",
}
WRONG_CLIP = list(OUTCOMES).index("wrong clip")
NO_VERB = "(none)"


@dataclass
class Analysis:
    """The R groundable roles of Q queries."""

    owner: np.ndarray  # [R] the role's query
    names: np.ndarray  # [R]
    verbs: np.ndarray  # [Q]
    outcomes: np.ndarray  # [R, F] places in OUTCOMES; -1 where the role is not annotated
    slots: np.ndarray  # [R] the clip that the role was grounded in

    @property
    def shares(self) -> np.ndarray:
        """[R, outcomes] of each role's annotated frames. The first column's mean is Acc."""
        counts = (self.outcomes[..., None] == np.arange(len(OUTCOMES))).sum(1)
        return counts / counts.sum(1, keepdims=True)

    @property
    def right(self) -> np.ndarray:
        """[Q] whether every role is right in all of its annotated frames."""
        return np.bincount(self.owner, (self.outcomes > 0).any(1)) == 0

    def table(self, labels: np.ndarray) -> list[tuple[str, int, list[float]]]:
        """For each of the roles' `labels` [R], commonest first: its count, and its outcomes in percent."""
        names, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        totals = np.zeros((len(names), len(OUTCOMES)))
        np.add.at(totals, codes, self.shares)
        order = np.argsort(-counts, kind="stable")
        return [(str(names[i]), int(counts[i]), (100 * totals[i] / counts[i]).tolist()) for i in order]


def analyse(job: Evaluation, picks: Picks) -> Analysis:
    store, evidence = job.store, Evidence(job.store, picks)
    threshold = np.array([[job.threshold]], np.float32)
    (credit,), (slot,) = paper(evidence, job.strategy, threshold)
    _, roles = groundable(store, picks.queries)

    on_object = evidence.overlap >= IOU
    hit = on_object & (evidence.own > threshold)
    reachable = on_object.copy()
    for row in np.flatnonzero((evidence.annotated & ~on_object).any(1)):
        clip = store.query_clips[picks.queries[evidence.owner[row]]]
        reachable[row] = _reachable(store, clip, roles[row], job.proposals)
    elsewhere = (slot != evidence.target) & (slot != NOWHERE) | hit.any(1) & (credit == 0)
    tests = [hit & (credit > 0)[:, None], ~reachable, elsewhere[:, None], ~on_object]
    outcomes = np.where(evidence.annotated, np.select(tests, range(len(tests)), len(tests)), -1)
    verbs = np.array([_verb(store, query) for query in picks.queries])
    return Analysis(evidence.owner, store.roles.names[roles], verbs, outcomes, slot)


def _reachable(store: Store, clip: int, role: int, proposals: str) -> np.ndarray:
    """[F] whether any proposal that the model saw matches one of the role's boxes."""
    seen = gather(store, np.array([[clip]]), proposals)
    own = slice(*store.roles.box_offsets[role : role + 2])
    frames = store.roles.frames[own]
    overlaps = iou(store.roles.boxes[own, None], seen["boxes"][0, 0, frames])
    return np.isin(np.arange(store.layout.frames), frames[(overlaps >= IOU).any(1)])


def _verb(store: Store, query: int) -> str:
    roles = store.roles
    for role in range(*roles.offsets[query : query + 2]):
        if roles.names[role] == "V" and roles.lemma_offsets[role + 1] > roles.lemma_offsets[role]:
            return roles.lemma_list[roles.lemma_codes[roles.lemma_offsets[role]]]
    return NO_VERB
