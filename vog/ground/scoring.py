"""A run's model on the keyframes of a video, through the batches that `vog eval` makes.

Axes: T things, Q clauses, K keyframes, N regions.
"""

from dataclasses import dataclass, replace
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
from vog.run import Run

CLAUSES_AT_ONCE = 8
SURE = 30.0  # a logit
# In SPAT a wrong clip only has to lose, so calibration can choose less. A lone video has no rival to lose to.
MIN_THRESHOLD = 0.05


@dataclass
class Scores:
    """All are logits."""

    regions: np.ndarray  # [T, K, N] that a region is the thing
    present: np.ndarray  # [T, K] that the thing is in the keyframe at all
    fits: np.ndarray  # [Q, K] that the keyframe shows the clause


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
    def __call__(self, question: Question, footage: Footage) -> Scores:
        layout, count = self.extractor.layout, len(question.clauses)
        collate = self.run.collator(question.store(layout, footage.width, footage.height))
        keyframes = sum(len(chunk.regions) for chunk in footage.chunks)
        regions = np.full((len(question.things), keyframes, layout.proposals), -SURE, np.float32)
        scores = Scores(regions, regions[..., 0].copy(), np.full((count, keyframes), SURE, np.float32))
        done = 0
        for chunk in footage.chunks:
            clip, keys = stack(chunk.regions, layout), slice(done, done := done + len(chunk.regions))
            part = Scores(scores.regions[:, keys], scores.present[:, keys], scores.fits[:, keys])
            visual = vars(clip) | {"valid": np.arange(layout.proposals) < clip.counts[:, None]}
            for rows in np.split(np.arange(count), range(CLAUSES_AT_ONCE, count, CLAUSES_AT_ONCE)):
                groups = Groups(rows, np.zeros((len(rows), 1), np.int64), np.zeros_like(rows))
                shown = {name: np.repeat(x[None, None], len(rows), 0) for name, x in visual.items()}
                batch: Any = self.device.send(collate(groups, shown))
                with self.device.autocast():
                    (self._by_things if self.is_calibrated else self._by_roles)(batch, question, rows, part)
            if not self.is_calibrated:
                self._by_detector(clip.features, visual["valid"], question, part)
        return scores

    def _by_things(self, batch: ThingBatch, question: Question, rows: np.ndarray, out: Scores) -> None:
        assert isinstance(self.model, RelationsModel)
        regions, present, fits = (x[:, 0].cpu().numpy() for x in self.model.answer(batch))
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
