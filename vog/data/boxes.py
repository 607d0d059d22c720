"""Box overlap."""

import numpy as np


def iou(a: np.ndarray, b: np.ndarray, inclusive: bool = False) -> np.ndarray:
    """Intersection over union of boxes [..., 4], broadcast against each other; 0 for two empty boxes.

    `inclusive` counts both end pixels of a side, as the authors' labels do.
    """

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        sides = np.maximum(high - low + inclusive, 0)
        return sides[..., 0] * sides[..., 1]

    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return shared / np.where(union > 0, union, 1)
