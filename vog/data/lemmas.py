"""The paper's role dictionaries D_j, intersected once for all queries that have the same lemmas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vog.data.arrays import expand, hashed, spread
from vog.data.schema import MAIN_ROLES

if TYPE_CHECKING:
    from vog.data.store import Store

ROLES = ("V", *MAIN_ROLES)
ANY_CLIP = len(ROLES)  # the list that follows those of the roles
ABSENT, NO_LEMMA = 0, 1  # the store's lemma codes follow these two


@dataclass
class Candidates:
    """Lists of distractor clips. A signature stands for a query's first lemma in each of `ROLES`.

    A list is a run of `clips` with a gap in it. The run shares the signature's other lemmas, and the gap
    also shares the lemma of the role that is left out.
    """

    signatures: np.ndarray  # [Q] of each query in the store that was indexed
    clips: np.ndarray  # the runs, end to end
    start: np.ndarray  # [signatures, 6]
    size: np.ndarray  # [signatures, 6] without the gap
    gap_start: np.ndarray  # [signatures, 6] counted from `start`
    gap_size: np.ndarray  # [signatures, 6]
    fitting: np.ndarray  # sorted (signature, clip) pairs in which some query of the clip has every lemma

    def at(self, signatures: np.ndarray, lists: np.ndarray, places: np.ndarray) -> np.ndarray:
        key = signatures, lists
        return self.clips[self.start[key] + places + self.gap_size[key] * (places >= self.gap_start[key])]

    def fits(self, signatures: np.ndarray, clips: np.ndarray) -> np.ndarray:
        return _find(self.fitting, _pair(signatures, clips)) >= 0


def find_candidates(store: Store, pool: np.ndarray) -> Candidates:
    """The candidates of the queries in `pool`, from among those queries."""
    lemmas = _Lemmas(store)
    hashes, first, inverse = np.unique(lemmas.terms[pool].sum(1), return_index=True, return_inverse=True)
    examples = pool[first]  # one query of each signature
    signatures = np.zeros(len(store.query_clips), np.int32)
    signatures[pool] = inverse
    start, size, gap_start, gap_size = np.zeros((4, len(hashes), len(ROLES) + 1), np.int32)
    runs = [np.unique(store.query_clips[pool])]
    in_pool = np.flatnonzero(np.isin(store.query_clips, runs[0]))  # these clips' queries, of any split
    pairs = [np.zeros(0, np.int64)]

    for pattern in np.setdiff1d(lemmas.patterns[examples], [0]):
        alike = np.flatnonzero(lemmas.patterns[examples] == pattern)
        queries, found = lemmas.matches(in_pool, pattern, hashes[alike])
        pairs.append(_pair(alike[found], store.query_clips[queries]))
        for role in _roles_of(pattern):
            others = hashes[alike] - lemmas.terms[examples[alike], role]
            keys, key = np.unique(others, return_inverse=True)
            queries, found = lemmas.matches(pool, pattern ^ (1 << role), keys)
            entries = _pair(found, lemmas.first[queries, role])
            order = np.argsort(entries, kind="stable")
            own = _pair(key, lemmas.first[examples[alike], role])
            low, gap, gap_end, high = np.searchsorted(
                entries[order], [_pair(key, 0), own, own + 1, _pair(key + 1, 0)]
            )
            start[alike, role] = sum(map(len, runs)) + low
            size[alike, role] = high - low - (gap_end - gap)
            gap_start[alike, role], gap_size[alike, role] = gap - low, gap_end - gap
            runs.append(store.query_clips[queries[order]])

    fitting = np.unique(np.concatenate(pairs))
    # Where every clip fits, say so now: else each draw would search them all to find out.
    hopeless = np.bincount(fitting >> 32, minlength=len(hashes)) == len(runs[0])
    size[:, ANY_CLIP] = len(runs[0])
    size[hopeless] = 0
    return Candidates(
        signatures, np.concatenate(runs, dtype=np.int32), start, size, gap_start, gap_size, fitting
    )


class _Lemmas:
    """Each query's lemmas by role. A combination's hash is a sum of terms, so a role can be subtracted."""

    def __init__(self, store: Store) -> None:
        roles, count = store.roles, len(store.query_clips)
        query, _ = spread(np.diff(roles.offsets))
        column = np.select([roles.names == name for name in ROLES], list(range(len(ROLES))), -1)
        kept = np.flatnonzero(column >= 0)
        lengths = np.diff(roles.lemma_offsets)[kept]
        owner, place = spread(np.maximum(lengths, 1))
        named = lengths[owner] > 0
        codes = np.full(len(owner), NO_LEMMA)
        codes[named] += 1 + roles.lemma_codes[(roles.lemma_offsets[kept][owner] + place)[named]]
        cells = (query * len(ROLES) + column)[kept][owner]  # a role name that occurs twice shares one cell

        first = np.full(count * len(ROLES), ABSENT)
        filled, where = np.unique(cells, return_index=True)
        first[filled] = codes[where]
        self.first = first.reshape(count, len(ROLES))
        present = self.first != ABSENT
        self.patterns = present @ (1 << np.arange(len(ROLES)))  # [Q] a bit for each role that it has
        self.terms = hashed(np.arange(len(ROLES)), self.first) * present  # [Q, 5]

        _, where = np.unique(_pair(cells, codes), return_index=True)
        self.offsets = np.searchsorted(cells[where], np.arange(len(first) + 1))
        self.all_terms = hashed(cells[where] % len(ROLES), codes[where])

    def matches(self, queries: np.ndarray, pattern: int, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each (query, position in the sorted `keys`) where the query has all lemmas of that key."""
        queries = queries[self.patterns[queries] & pattern == pattern]
        hashes = np.zeros(len(queries), np.uint64)
        for role in _roles_of(pattern):
            owner, index = expand(self.offsets, queries * len(ROLES) + role)
            queries, hashes = queries[owner], hashes[owner] + self.all_terms[index]
        found = _find(keys, hashes)
        return queries[found >= 0], found[found >= 0]


def _roles_of(pattern: int) -> list[int]:
    return [role for role in range(len(ROLES)) if pattern >> role & 1]


def _pair(major: np.ndarray, minor: np.ndarray | int) -> np.ndarray:
    return major.astype(np.int64) << 32 | minor


def _find(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's position in a sorted array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    found = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[found] == values, found, -1)
