"""What a store holds: the appendix's Tables 2 and 3 and the counts behind its Figures 2 to 9."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from vog.data.arrays import spread
from vog.data.groups import pool_of
from vog.data.lemmas import ROLES
from vog.data.sampling import Sampler
from vog.data.schema import SPLITS
from vog.data.store import Store
from vog.errors import UserError

TOP = 20
FREQUENT = 20  # Table 3 counts the lemmas that occur this often


def statistics(store: Store, split: str = "train") -> dict[str, Any]:
    """`splits` covers the whole store, and the rest the queries of `split`, with or without a box."""
    roles, splits = store.roles, store.queries["split"].to_numpy()
    if not (chosen := splits == split).any():
        raise UserError(
            f"{store.url} has no {split} queries. Choose a --split among {', '.join(sorted(set(splits)))}."
        )
    owner, _ = spread(np.diff(roles.offsets))
    names, inside = roles.names.tolist(), chosen[owner]
    boxed = np.diff(roles.box_offsets) > 0
    lemma_role, _ = spread(np.diff(roles.lemma_offsets))
    lemmas = {
        name: Counter(
            roles.lemma_list[code] for code in roles.lemma_codes[(inside & (roles.names == name))[lemma_role]]
        )
        for name in ROLES
    }
    structures = Counter(
        "-".join(names[a:b]) for (a, b), kept in zip(pairwise(roles.offsets), chosen, strict=True) if kept
    )
    return {
        "splits": {name: _size(store, name, splits == name) for name in SPLITS},
        "split": split,
        "queries_per_clip": float(chosen.sum() / len(np.unique(store.query_clips[chosen]))),
        "roles_per_query": float(inside.sum() / chosen.sum()),
        "words_per_query": float(np.diff(roles.word_offsets)[inside].sum() / chosen.sum()),
        "roles": dict(Counter(roles.names[inside].tolist()).most_common()),
        "groundable_roles": dict(Counter(roles.names[inside & boxed].tolist()).most_common()),
        "structures": dict(structures.most_common(TOP)),
        "frequent_lemmas": {
            name: sum(n >= FREQUENT for n in counts.values()) for name, counts in lemmas.items()
        },
        "top_lemmas": {name: dict(counts.most_common(TOP)) for name, counts in lemmas.items()},
        "contrastive": _contrastive_rates(store, split, owner),
    }


def _size(store: Store, split: str, chosen: np.ndarray) -> dict[str, int]:
    clips = np.unique(store.query_clips[chosen])
    return {
        "videos": len(np.unique(store.clip_sources[clips])),
        "clips": len(clips),
        "queries": int(chosen.sum()),
        "queries_with_a_box": len(store.rows(split)),
    }


def _contrastive_rates(store: Store, split: str, owner: np.ndarray) -> dict[str, float | None]:
    """Of the queries with a box and a role, the percentage for which a clip differs in just that role."""
    sampler, rates = Sampler(store, pool_of(split)), {}
    for name in ROLES:
        queries = np.intersect1d(store.rows(split), owner[store.roles.names == name])
        rates[name] = float(100 * sampler.has_contrast(queries, name).mean()) if len(queries) else None
    return rates
