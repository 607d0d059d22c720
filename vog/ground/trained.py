"""Ground with a trained run, on the features of the extractor that it names."""

import numpy as np
import torch

from vog.data.collate import pack_words, to_batch
from vog.data.gather import proposal_count
from vog.data.schema import OPEN_VOCABULARY, Query
from vog.data.strategies import positions
from vog.data.texts import Texts, clause_of, texts_of
from vog.data.vocabulary import role_ids, word_ids
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.predict import threshold_of
from vog.ground.window import Window
from vog.ground.zero_shot import ZeroShot
from vog.language.clauses import Clause, Span, make_roles
from vog.run import Run
from vog.video.extractor import Extractor, describe

# In SPAT a wrong clip only has to lose, so calibration can choose less. A lone video has no rival to lose to.
MIN_THRESHOLD = 0.05


def open_run(url: str) -> Run:
    run = Run.open(url)
    if (name := run.layout.extractor["name"]) != OPEN_VOCABULARY:
        raise UserError(
            f"{run.url} was trained on features from the extractor {name!r}, which vog cannot run on a "
            "video. Train on a store from `vog data from-videos`, or leave out --model."
        )
    return run


class Trained:
    """Scores [R, F, P] of a query's roles; 0 rules a proposal out."""

    method = "trained"

    def __init__(self, run: Run, frames: int | None, threshold: float | None) -> None:
        self.run, self.device = run, Device(run.config.train.precision)
        self.model = run.load_model().to(self.device.where)
        layout, config = run.layout, run.config
        proposals = proposal_count(layout, config.eval.proposals or config.data.proposals)
        names = layout.extractor["detector"], layout.extractor["encoder"]
        self.extractor = Extractor(describe(layout.frames if frames is None else frames, proposals, *names))
        # SPAT's, whatever the strategy: SVSQ and SEP have none, and would find everything.
        usual = threshold_of(run, "spat", proposals)[0]
        usual = max(usual, MIN_THRESHOLD) if config.eval.threshold is None else usual
        self.threshold = usual if threshold is None else threshold
        self.zero_shot = ZeroShot(frames, threshold, self.extractor)

    @torch.inference_mode()
    def __call__(self, window: Window, query: Clause, roles: list[Span]) -> np.ndarray:
        strategy, released = self.run.config.data.strategy, self.run.config.released
        words = word_ids(self.run.vocabulary, [word for span in query.spans for word in span.words], released)
        # One group of one clip.
        fields = {
            "strategy": strategy,
            "features": window.features.features[None, None],
            "segments": window.features.segments[None, None],
            "positions": positions(window.features.boxes[None, None], window.size[None, None], strategy),
            "valid": window.valid[None, None],
            "scored": np.array([[0] * len(roles), [query.spans.index(role) for role in roles]]),
            "role_names": role_ids(np.array([[span.role for span in query.spans]])),
            **pack_words(words, np.array([[len(span.words) for span in query.spans]]), released),
        }
        if self.run.has_prior:
            # The clause is the sentence, or one true verb would vouch for the others.
            (own,), _ = make_roles([query])
            stored = Query("", "", "test", clause_of(own), own)
            texts = Texts.of([stored], self.extractor.embed(texts_of(stored)), self.run.layout)
            fields |= texts.fields(np.array([0]), np.arange(len(own))[None])
        with self.device.autocast():
            logits, _ = self.model(self.device.send(to_batch(fields)))
        scores = logits[:, 0].float().sigmoid().cpu().numpy()
        scores = np.where(window.valid & (scores > self.threshold), scores, 0)
        if self.run.has_prior and not query.verb and not scores.any():
            return self.zero_shot(window, query, roles)  # "a man" says too little for the prior to believe it
        return scores
