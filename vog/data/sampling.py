"""Dynamic contrastive sampling (paper 4.2). A draw depends only on (seed, epoch, query)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from vog.data.arrays import hashed, spread
from vog.data.lemmas import ANY_CLIP, ROLES, find_candidates

if TYPE_CHECKING:
    from vog.data.store import Store

_CONTRASTIVE_HALVES = {"rnd": 0, "cs+rnd": 1, "cs": 2}
_COIN, _ROLE_ORDER, _DISTRACTOR, _SLOTS, _LISTED = range(-5, 0)  # independent streams of random numbers
_LISTED_AT_ONCE = 1 << 20  # bounds the memory of listing candidates


@dataclass
class Groups:
    queries: np.ndarray  # [B] rows of the store's queries
    clips: np.ndarray  # [B, C] rows of the store's clips; -1, always last, where there is none
    target: np.ndarray  # [B] the slot of the query's own clip

    @classmethod
    def of(cls, rows: dict[str, np.ndarray]) -> Groups:
        return cls(rows["queries"], rows["clips"], rows["target"])

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: slice | np.ndarray) -> Groups:
        return Groups(self.queries[index], self.clips[index], self.target[index])


def shuffled(queries: np.ndarray, clips: np.ndarray, seed: int, epoch: int) -> Groups:
    """Groups in a uniformly random order, from clips [B, C] that have the target first."""
    keys = hashed(seed, epoch, queries[:, None], _SLOTS, np.arange(clips.shape[1]))
    order = np.lexsort((keys, clips < 0))
    return Groups(queries, np.take_along_axis(clips, order, 1), order.argmin(1))


class Sampler:
    """Draws distractors for the queries of some splits, from the clips of those splits."""

    def __init__(self, store: Store, splits: Sequence[str]) -> None:
        pool = np.flatnonzero(np.isin(store.queries["split"].to_numpy(), splits))
        self.candidates = find_candidates(store, pool)
        self.query_clips = store.query_clips
        self.clip_sources = store.clip_sources

    def draw(self, queries: np.ndarray, clips: int, mode: str, seed: int, epoch: int) -> Groups:
        """A group of `clips` clips for each query. `mode` is cs, rnd or cs+rnd."""
        queries = np.asarray(queries, np.int64)
        distractors = self.distractors(queries, clips - 1, mode, seed, epoch)
        return shuffled(queries, np.column_stack([self.query_clips[queries], distractors]), seed, epoch)

    def distractors(self, queries: np.ndarray, wanted: int, mode: str, seed: int, epoch: int) -> np.ndarray:
        """Clips [B, wanted]: one for each role that has candidates, then random ones, then -1."""
        state = hashed(seed, epoch, queries)
        contrastive = hashed(state, _COIN) % 2 < _CONTRASTIVE_HALVES[mode]
        roles = np.argsort(hashed(state[:, None], _ROLE_ORDER, np.arange(len(ROLES))))
        turns = np.column_stack([roles, np.full((len(queries), wanted), ANY_CLIP)])
        chosen = np.full((len(queries), wanted), -1)
        filled = np.zeros(len(queries), np.int64)
        for turn, lists in enumerate(turns.T):
            rows = np.flatnonzero((filled < wanted) & (contrastive | (lists == ANY_CLIP)))
            clips = self._one(
                queries[rows], lists[rows], chosen[rows], hashed(state[rows], _DISTRACTOR, turn)
            )
            chosen[rows, filled[rows]] = clips
            filled[rows] += clips >= 0
        return chosen

    def has_contrast(self, queries: np.ndarray, role: str) -> np.ndarray:
        """Whether each query has an allowed distractor that differs from it in this role alone."""
        lists, taken = np.full(len(queries), ROLES.index(role)), np.zeros((len(queries), 0), np.int64)
        return self._one(queries, lists, taken, hashed(queries)) >= 0

    def _one(
        self, queries: np.ndarray, lists: np.ndarray, taken: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        """For each query, a uniform draw from the allowed entries of one of its lists, or -1."""
        signatures = self.candidates.signatures[queries]
        sizes = self.candidates.size[signatures, lists]
        sources = self.clip_sources[self.query_clips[queries]]
        result = np.full(len(queries), -1)

        def allowed(rows: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            clips = self.candidates.at(signatures[rows], lists[rows], places)
            fine = (self.clip_sources[clips] != sources[rows]) & (taken[rows] != clips[:, None]).all(1)
            fine &= ~self.candidates.fits(signatures[rows], clips)
            return rows[fine], clips[fine]

        # Draw and reject. The longer a list, the more attempts it gets before it is searched in full.
        for attempt in count():
            rows = np.flatnonzero((result < 0) & (sizes > 4 * 1.5**attempt))
            if not len(rows):
                break
            rows, clips = allowed(rows, _below(hashed(state[rows], attempt), sizes[rows]))
            result[rows] = clips

        left = np.flatnonzero((result < 0) & (sizes > 0))
        parts = np.cumsum(sizes[left]) // _LISTED_AT_ONCE
        for part in np.unique(parts):
            rows = left[parts == part]
            owner, places = spread(sizes[rows])
            rows, clips = allowed(rows[owner], places)
            rows, first, counts = np.unique(rows, return_index=True, return_counts=True)
            result[rows] = clips[first + _below(hashed(state[rows], _LISTED), counts)]
        return result


def _below(random: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (random % limits.astype(np.uint64)).astype(np.int64)
