"""Ground with a trained run, on the features of the extractor that it names."""

import numpy as np
import torch

from vog.data.collate import pack_words, to_batch
from vog.data.gather import proposal_count
from vog.data.schema import OPEN_VOCABULARY, Query
from vog.data.strategies import positions
from vog.data.texts import Texts, texts_of
from vog.data.vocabulary import role_ids, word_ids
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.predict import threshold_of
from vog.ground.window import Window
from vog.language.frames import Frame, Span, make_roles
from vog.language.written import plain
from vog.run import Run
from vog.video.extractor import Extractor, describe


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
        self.threshold = threshold_of(run, "spat", proposals)[0] if threshold is None else threshold

    @torch.inference_mode()
    def __call__(self, window: Window, sentence: str, query: Frame, roles: list[Span]) -> np.ndarray:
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
            stored = Query("", "", "test", plain(sentence), make_roles([query])[0][0])
            texts = Texts.of([stored], self.extractor.embed(texts_of(stored)), self.run.layout)
            fields |= texts.fields(np.array([0]), np.arange(len(stored.roles))[None])
        with self.device.autocast():
            logits, _ = self.model(self.device.send(to_batch(fields)))
        scores = logits[:, 0].float().sigmoid().cpu().numpy()
        return np.where(window.valid & (scores > self.threshold), scores, 0)
