"""NumPy idioms that the sampler, the batches and the metrics share."""

import numpy as np
from numpy.typing import ArrayLike


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts [2, 0, 3]: each item's owner [0, 0, 2, 2, 2] and its place there [0, 1, 0, 1, 2]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def expand(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items of some rows of a ragged array: each one's position in `rows`, and its flat index."""
    starts = offsets[rows]
    owner, place = spread(offsets[rows + 1] - starts)
    return owner, starts[owner] + place


def hashed(*values: ArrayLike) -> np.ndarray:
    """Hash integers or arrays of them to uint64 (splitmix64): random numbers that need no generator."""
    state: np.ndarray = np.zeros((), np.uint64)
    with np.errstate(over="ignore"):
        for value in values:
            state = state + np.asarray(value).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
            state = state ^ (state >> 31)
    return state
