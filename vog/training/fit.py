"""Solve on the training split, before the first step, for the weights that the optimiser leaves alone."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vog.config import Config
from vog.data.arrays import hashed
from vog.data.gather import gather
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.data.texts import clause_texts
from vog.data.things import ThingCollator
from vog.model.grounder import Grounder
from vog.model.relations.evidence import find_candidates
from vog.model.relations.fit import Fit, seen_by
from vog.model.relations.model import RelationsModel
from vog.run import Model, Run
from vog.training.bank import fit_bank

READ_AT_ONCE = 32
FALSE_CLIPS = 8  # for each true one
PARTS, FEWEST_VIDEOS = 4, 4  # the second in each part


def solve_fixed_weights(model: Model, run: Run, store: Store) -> None:
    if not run.config.model.bank:
        return
    if isinstance(model, Grounder):
        assert model.prior and model.prior.bank
        fit_bank(model.prior.bank, run.config, store)
    # A few corrected clips would calibrate it worse than its first training set did.
    elif isinstance(model, RelationsModel) and not run.init_from:
        solve_fit(model.fit, _Cases.of(run.config, store))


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


@dataclass
class _Cases:
    """K training queries, each with the middle frame of its clip."""

    seen: Tensor  # [K, D]
    texts: Tensor  # [K, 3, S]
    counts: Tensor  # [K, 3] of their words
    subjects: np.ndarray  # [K] nouns
    sources: np.ndarray  # [K] videos

    @classmethod
    def of(cls, config: Config, store: Store) -> _Cases:
        rows, collate, seen, texts = chosen_queries(config, store), ThingCollator.of(store, "svsq"), [], []
        for part in np.split(rows, range(READ_AT_ONCE, len(rows), READ_AT_ONCE)):
            groups = Groups(part, store.query_clips[part, None], np.zeros_like(part))
            visual = gather(store, groups.clips, config.data.proposals)
            batch = collate(groups, {name: x[:, :, [store.layout.frames // 2]] for name, x in visual.items()})
            seen.append(seen_by(batch, find_candidates(batch, config.model.relations.candidates))[:, 0])
            texts.append(batch.clauses.float())
        queries = list(map(store.query, rows))
        return cls(
            torch.cat(seen),
            torch.cat(texts),
            torch.tensor([[len(text.split()) for text in clause_texts(one)] for one in queries]),
            np.array([next(iter(one.roles[0].lemmas), "") for one in queries]),
            store.clip_sources[store.query_clips[rows]],
        )


def _calibrate(fit: Fit, cases: _Cases, judge: int) -> None:
    """Each part of the videos is judged by weights from the others, as a new video will be."""
    own, parts = fit.moves(cases.seen).numpy() | (judge == 0), hashed(cases.sources) % PARTS
    if min(len(np.unique(cases.sources[own & (parts == part)])) for part in range(PARTS)) < FEWEST_VIDEOS:
        return
    # Captions are long and questions short, so each clause also stands as a sentence of its own.
    wordings = (cases.texts, cases.counts[:, 1]), (cases.texts[:, [0, 0, 2]], cases.counts[:, 0])
    true, false = [], []
    for part in range(PARTS):
        fit.adapt(cases.seen[parts != part], cases.texts[parts != part])
        held = np.flatnonzero(own & (parts == part))
        asked, shown = (held[places] for places in _rivals(cases.subjects[held], cases.sources[held]))
        for texts, lengths in wordings:
            true.append(fit.terms(cases.seen[held, None], texts[held], lengths[held], judge)[:, 0])
            false.append(fit.terms(cases.seen[shown, None], texts[asked], lengths[asked], judge)[:, 0])
    fit.calibrate(torch.cat(true), torch.cat(false), judge)


@torch.no_grad()
def solve_fit(fit: Fit, cases: _Cases) -> None:
    for judge in 0, 1:
        _calibrate(fit, cases, judge)
    fit.adapt(cases.seen, cases.texts)
