"""The words that a run has embeddings for. Word 0 stands for every other word."""

from collections import Counter

import numpy as np

from vog.data.arrays import expand
from vog.data.schema import MAIN_ROLES
from vog.data.store import Store

UNKNOWN = "<unknown>"
MIN_COUNT = 2  # rarer words train the unknown word's embedding, which unseen words will need
ROLE_NAMES = ("other", "V", *MAIN_ROLES)


def build_vocabulary(store: Store, released: bool) -> list[str]:
    if released and store.vocabulary:
        return [UNKNOWN, *store.vocabulary]
    roles = store.roles
    _, training_roles = expand(roles.offsets, store.rows("train"))
    _, words = expand(roles.word_offsets, training_roles)
    counts: Counter[str] = Counter()
    for word, count in zip(roles.word_list, np.bincount(roles.word_codes[words]), strict=False):
        counts[word.lower()] += int(count)
    return [UNKNOWN, *sorted(word for word, count in counts.items() if count >= MIN_COUNT)]


def word_ids(vocabulary: list[str], words: list[str], released: bool) -> np.ndarray:
    """The authors' look-up is case-sensitive."""
    ids = {word: index for index, word in enumerate(vocabulary)}
    return np.array([ids.get(word if released else word.lower(), 0) for word in words], np.int64)


def role_ids(names: np.ndarray) -> np.ndarray:
    """Each name's row of ROLE_NAMES."""
    return np.equal.outer(names, ROLE_NAMES).argmax(-1)
