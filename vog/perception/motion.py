"""How a region moves around its keyframe.

H and W are a flow field's rows and columns, N is boxes and S sample points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

import cv2
import numpy as np

from vog.perception.flow import CUT_MISMATCH, Step, grid, sample, within

SECONDS = 0.2 + 1e-3  # before and after the keyframe; a frame at exactly 0.2 counts, however it is rounded
BANDS = 4  # of a region, from top to bottom
_POINTS = grid(8, 2 * BANDS).reshape(-1, 2)


@dataclass(frozen=True)
class Motion:
    """All in shares of the picture's sides a second, without the camera's own motion."""

    mean: np.ndarray  # [H, W, 2]
    spread: np.ndarray  # [H, W, 2] the standard deviation over time

    @classmethod
    def around(cls, window: Sequence[Step], place: int) -> Self | None:
        """None if no other frame of the shot is near, as in a photo."""
        near = [at for at, step in enumerate(window) if abs(step.time - window[place].time) <= SECONDS]
        sides = range(place, near[0], -1), range(place + 1, near[-1] + 1)
        used = [at for side in sides for at in takewhile(lambda at: window[at].mismatch < CUT_MISMATCH, side)]
        if not used:
            return None
        points = grid(*window[place].flow.shape[1::-1])
        speeds = np.stack(
            [
                (window[at].flow - cv2.transform(points, window[at].camera.T))
                / max(window[at].time - window[at - 1].time, 1e-3)
                for at in used
            ]
        )
        return cls(speeds.mean(0), speeds.std(0))

    def of(self, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """[N, 6 x BANDS] for boxes [N, 4] in pixels, in units of each one's size. A mirror changes none."""
        points = within(boxes / np.float32(size * 2), _POINTS).astype(np.float32)
        units = size / np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1, keepdims=True))  # [N, 2]
        mean, spread = (
            (sample(field, points) * units[:, None]).reshape(len(boxes), BANDS, -1, 2)
            for field in (self.mean, self.spread)
        )
        across, down = np.moveaxis(mean.mean(2, keepdims=True), -1, 0)  # [N, BANDS, 1]
        speeds = np.dstack([abs(across), down, abs(mean).mean(2), spread.mean(2)]).reshape(len(boxes), -1)
        return np.sign(speeds) * np.sqrt(abs(speeds))  # slow and quick then differ as much as still and slow
