"""Box overlap."""

import numpy as np


def _area(low: np.ndarray, high: np.ndarray, inclusive: bool = False) -> np.ndarray:
    sides = np.maximum(high - low + inclusive, 0)
    return sides[..., 0] * sides[..., 1]


def _shared(a: np.ndarray, b: np.ndarray, inclusive: bool = False) -> np.ndarray:
    return _area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]), inclusive)


def share_inside(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How much of each box `a` lies in `b`."""
    return _shared(a, b) / np.maximum(_area(a[..., :2], a[..., 2:]), 1e-9)


def iou(a: np.ndarray, b: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """Intersection over union of boxes [..., 4], broadcast against each other; 0 for two empty boxes.

    `inclusive` counts both end pixels of a side, as the authors' labels do.
    """
    shared = _shared(a, b, inclusive)
    union = _area(a[..., :2], a[..., 2:], inclusive) + _area(b[..., :2], b[..., 2:], inclusive) - shared
    return shared / np.where(union > 0, union, 1)
