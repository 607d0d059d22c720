"""A run's model on the keyframes of a video, through the batches that `vog eval` makes.

Axes: T things, Q clauses, K keyframes, N regions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, pairwise
from typing import Any

import numpy as np
import torch

from vog.data.batch import Batch
from vog.data.gather import proposal_count
from vog.data.sampling import Groups
from vog.data.schema import OPEN_VOCABULARY
from vog.data.things import ThingBatch
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.predict import threshold_of
from vog.ground.footage import Footage
from vog.ground.question import Question
from vog.model.relations.model import RelationsModel
from vog.perception.extractor import Extractor, stack
from vog.perception.parts import Regions
from vog.run import Run

CLAUSES_AT_ONCE, KEYFRAMES_AT_ONCE = 8, 40
PAIRS_AT_ONCE = 2048  # of things, over all keyframes of a batch
SURE = 30.0  # a logit
# In SPAT a wrong clip only has to lose, so calibration can choose less. A lone video has no rival to lose to.
MIN_THRESHOLD = 0.05


@dataclass
class Scores:
    """All are logits."""

    regions: np.ndarray  # [T, K, N] that a region is the thing
    present: np.ndarray  # [T, K] that the thing is in the keyframe at all
    fits: np.ndarray  # [Q, K] that the keyframe shows the clause

    def __getitem__(self, keys: slice) -> Scores:
        return Scores(self.regions[:, keys], self.present[:, keys], self.fits[:, keys])


class Scorer:
    def __init__(self, run: Run) -> None:
        if (name := run.layout.extractor["name"]) != OPEN_VOCABULARY:
            raise UserError(
                f"{run.url} was trained on features from the extractor {name!r}, which vog cannot run on a "
                "video. Train on a store from `vog data from-videos`, or leave out --model."
            )
        self.run, self.device, config = run, Device(run.config.train.precision), run.config
        self.model = run.load_model().to(self.device.where)
        proposals = proposal_count(run.layout, config.eval.proposals or config.data.proposals)
        self.extractor = Extractor(replace(run.layout, proposals=proposals))
        self.is_calibrated = isinstance(self.model, RelationsModel)
        self.threshold = 0.5
        if not self.is_calibrated:
            # SPAT's, whatever the strategy: SVSQ and SEP have none, and would find everything.
            self.threshold = threshold_of(run, "spat", proposals)[0]
            if config.eval.threshold is None:
                self.threshold = max(self.threshold, MIN_THRESHOLD)

    @torch.inference_mode()
    def __call__(self, question: Question, *footages: Footage) -> list[Scores]:
        layout, count = self.extractor.layout, len(question.clauses)
        collate = self.run.collator(question.store(layout, [(one.width, one.height) for one in footages]))
        ends = np.cumsum([sum(len(chunk.regions) for chunk in one.chunks) for one in footages])
        regions = np.full((len(question.things), ends[-1], layout.proposals), -SURE, np.float32)
        scores = Scores(regions, regions[..., 0].copy(), np.full((count, ends[-1]), SURE, np.float32))
        done = 0
        for clips, keyframes in self._groups(question, footages):
            found, part = stack(keyframes, layout), scores[done : (done := done + len(keyframes))]
            visual = vars(found) | {"valid": np.arange(layout.proposals) < found.counts[:, None]}
            for rows in np.split(np.arange(count), range(CLAUSES_AT_ONCE, count, CLAUSES_AT_ONCE)):
                groups = Groups(rows, np.tile(clips, (len(rows), 1)), np.zeros_like(rows))
                shown = {
                    name: np.repeat(x.reshape(1, len(clips), -1, *x.shape[1:]), len(rows), 0)
                    for name, x in visual.items()
                }
                batch: Any = self.device.send(collate(groups, shown))
                with self.device.autocast():
                    (self._by_things if self.is_calibrated else self._by_roles)(batch, question, rows, part)
            if not self.is_calibrated:
                self._by_detector(found.features, visual["valid"], question, part)
        return [scores[start:end] for start, end in pairwise([0, *ends])]

    def _groups(
        self, question: Question, footages: Sequence[Footage]
    ) -> Iterator[tuple[Sequence[int], Sequence[Regions]]]:
        """What the model sees at once: each clip's place among the `footages`, and the clips' keyframes."""
        chunks = [(at, chunk.regions) for at, footage in enumerate(footages) for chunk in footage.chunks]
        if not self.is_calibrated:  # the paper's model looks across a clip's frames
            yield from (([at], regions) for at, regions in chunks)
            return
        pairs = sum(sorted(len(one.graph.things) ** 2 for one in question.clauses)[-CLAUSES_AT_ONCE:])
        size = max(min(PAIRS_AT_ONCE // pairs, KEYFRAMES_AT_ONCE), 1)
        for group in batched(((at, one) for at, regions in chunks for one in regions), size, strict=False):
            yield [at for at, _ in group], [one for _, one in group]

    def _by_things(self, batch: ThingBatch, question: Question, rows: np.ndarray, out: Scores) -> None:
        assert isinstance(self.model, RelationsModel)
        regions, present, fits = (x.flatten(1, 2).cpu().numpy() for x in self.model.answer(batch))
        query, place = batch.owners.cpu().numpy()
        things = [question.clauses[row].first for row in rows[query]] + place
        out.regions[things], out.present[things], out.fits[rows] = regions, present, fits

    def _by_roles(self, batch: Batch, question: Question, rows: np.ndarray, out: Scores) -> None:
        """The paper's model scores roles. A thing gets the best score of a role that points at it."""
        logits = self.model(batch).roles[:, 0].float().cpu().numpy()
        for (query, slot), role in zip(batch.scored.T.tolist(), logits, strict=True):
            asked = question.clauses[rows[query]]
            if asked.clause.verb:  # "a man" says too little for such a run to believe it
                for thing in asked.graph.roles[slot] if slot < len(asked.graph.roles) else ():
                    np.maximum(out.regions[asked.first + thing], role, out=out.regions[asked.first + thing])

    def _by_detector(self, features: np.ndarray, valid: np.ndarray, question: Question, out: Scores) -> None:
        """For the things that no role has scored."""
        for at, (_, thing) in enumerate(question.things):
            if (out.regions[at] == -SURE).all():
                phrase = question.embeddings["noun", thing.words.lower()]
                out.regions[at] = self.extractor.logits(features, phrase[None])[:, 0]
        out.regions[:, ~valid] = -SURE
        out.present[:] = out.regions.max(-1)
