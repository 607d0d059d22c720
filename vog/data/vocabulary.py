"""The words that a run has embeddings for. Word 0 stands for every other word."""

import numpy as np

from vog.data.schema import MAIN_ROLES

UNKNOWN = "<unknown>"
ROLE_NAMES = ("other", "V", *MAIN_ROLES)


def role_ids(names: np.ndarray) -> np.ndarray:
    """Each name's row of ROLE_NAMES."""
    return np.equal.outer(names, ROLE_NAMES).argmax(-1)
