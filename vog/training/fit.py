"""Solve on the training split, before the first step, for the weights that the optimiser leaves alone."""

import numpy as np
import torch

from vog.config import Config
from vog.data.arrays import hashed
from vog.data.gather import gather
from vog.data.store import Store
from vog.data.things import clause_texts
from vog.model.grounder import Grounder
from vog.model.relations.fit import Fit
from vog.model.relations.model import RelationsModel
from vog.run import Model, Run
from vog.training.bank import fit_bank

READ_AT_ONCE = 32
FALSE_CLIPS = 8  # for each true one
FEWEST_CLIPS = 16


def solve_fixed_weights(model: Model, run: Run, store: Store) -> None:
    if not run.config.model.bank:
        return
    if isinstance(model, Grounder):
        assert model.prior and model.prior.bank
        fit_bank(model.prior.bank, run.config, store)
    # A few corrected clips would calibrate it worse than its first training set did.
    elif isinstance(model, RelationsModel) and not run.init_from:
        solve_fit(model.fit, run.config, store)


def chosen_queries(config: Config, store: Store) -> np.ndarray:
    """One of each training clip, for at most twice as many clips as the bank holds sentences."""
    queries = np.random.default_rng(config.seed).permutation(store.rows("train"))
    _, firsts = np.unique(store.query_clips[queries], return_index=True)
    return np.random.default_rng(config.seed).permutation(queries[firsts])[: 2 * config.model.bank]


def _rivals(subjects: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a query and a clip of another video: with the same subject, as far as there are such."""
    order = np.argsort(subjects, kind="stable")
    others = np.concatenate([np.roll(order, step) for step in range(1, FALSE_CLIPS + 1)])
    own = np.tile(order, FALSE_CLIPS)
    apart = sources[own] != sources[others]
    return own[apart], others[apart]


@torch.no_grad()
def solve_fit(fit: Fit, config: Config, store: Store) -> None:
    rows = chosen_queries(config, store)
    queries, clips, embeddings = list(map(store.query, rows)), store.query_clips[rows], store.embeddings()
    texts = torch.tensor(
        np.array([[embeddings["clause", text] for text in clause_texts(one)] for one in queries])
    )
    parts = np.split(clips[:, None], range(READ_AT_ONCE, len(clips), READ_AT_ONCE))
    frames = (gather(store, part, "1")["segments"][:, 0, store.layout.frames // 2] for part in parts)
    segments, sentences = torch.from_numpy(np.concatenate(list(frames))).float(), texts[:, 1].float()
    subjects = np.array([next(iter(one.roles[0].lemmas), "") for one in queries])
    # Captions are long and questions short, so each clause also stands as a sentence of its own.
    counts = torch.tensor([[len(text.split()) for text in clause_texts(one)] for one in queries])
    wordings = (texts, counts[:, 1]), (texts[:, [0, 0]], counts[:, 0])

    # Each half of the videos is judged by weights from the other, as a new video will be.
    sources, true, false = store.clip_sources[clips], [], []
    halves = hashed(sources) % 2 == 0
    if min(len(np.unique(sources[half])) for half in (halves, ~halves)) < FEWEST_CLIPS // 2:
        return
    for half in halves, ~halves:
        fit.adapt(segments[~half], sentences[~half])
        asked, shown = _rivals(subjects[half], sources[half])
        for words, lengths in wordings:
            true.append(fit.terms(segments[half, None], words[half], lengths[half])[:, 0])
            false.append(
                fit.terms(segments[half][shown, None], words[half][asked], lengths[half][asked])[:, 0]
            )
    fit.calibrate(torch.cat(true), torch.cat(false))
    fit.adapt(segments, sentences)
