"""The colours of regions. They tell one person from another far better than the encoder's features do."""

import cv2
import numpy as np

from vog.tracking.chunks import STRIPES

SIDE = 480  # pixels that are sampled along the picture's longer side, at least
_WEIGHTS = np.array([1, 3, 3], np.float32)  # lightness varies most, and with the light


def colours_of(rgb: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """[N, STRIPES, 3] for boxes [N, 4]. A box's left and right quarters are mostly background."""
    step = max(1, max(rgb.shape) // SIDE)
    lab = cv2.cvtColor(np.ascontiguousarray(rgb[::step, ::step]), cv2.COLOR_RGB2LAB)
    sums, (height, width, _) = cv2.integral(lab), lab.shape
    left, top, right, bottom = boxes.T / step
    rows = np.linspace(top, bottom, STRIPES + 1, axis=1).astype(int).clip(0, height - 1)
    columns = np.linspace(left, right, 5, axis=1).astype(int).clip(0, width - 1)
    y0, y1, x0, x1 = rows[:, :-1], rows[:, 1:] + 1, columns[:, 1:2], columns[:, 3:4] + 1
    total = sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
    return np.rint(total / ((y1 - y0) * (x1 - x0))[..., None]).astype(np.uint8)


def colour_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[..., M, M] between colours [..., M, STRIPES, 3], in levels of a byte."""
    a, b = ((colours * _WEIGHTS).reshape(*colours.shape[:-2], -1) for colours in (a, b))
    return np.abs(a[..., None, :] - b[..., None, :, :]).mean(axis=-1)
