"""How the picture moves from one frame to the next.

H and W are a flow field's rows and columns, N is boxes and S sample points. Boxes and flow are in shares of
the picture's sides.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

PIXELS = 256 * 144  # of the grey picture on which flow is measured
MAX_ASPECT = 4  # OpenCV's flow needs room for its pyramid
THUMBNAIL = (32, 24)
CUT_MISMATCH = 0.25  # fast action stays under 0.2, and unrelated pictures are over 0.45


@dataclass(frozen=True)
class Step:
    """A frame in grey, and what happened since the one before it."""

    time: float
    grey: np.ndarray
    thumbnail: np.ndarray  # float32 [24, 32], from 0 to 1
    flow: np.ndarray  # [H, W, 2], at the earlier frame's positions
    camera: np.ndarray  # [3, 2]: the camera's part of the flow at (x, y) is [x, y, 1] @ camera
    change: float  # mean change of brightness that the camera does not explain
    mismatch: float  # mean change of brightness that the flow does not explain, as a share of the contrast
    unrest: float  # the same where it is worst, beyond what is usual: something deforms, appears or is hidden


@cache
def grid(columns: int, rows: int) -> np.ndarray:
    """The centres [rows, columns, 2] of a unit square's cells."""
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    return np.dstack([x, y]).astype(np.float32)


def sample(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A field's values at points [A, B, 2]."""
    height, width = field.shape[:2]
    where = cv2.transform(points, np.array([[width, 0, -0.5], [0, height, -0.5]]))
    return cv2.remap(field, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def within(boxes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Points [N, S, 2] at shares [S, 2] of each box's sides."""
    low, high = boxes.T[:2, :, None], boxes.T[2:, :, None]
    return np.dstack(low + (high - low) * shares.T[:, None])


def _shrunk(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


_PLANE = np.pad(grid(16, 12).reshape(-1, 2), ((0, 0), (0, 1)), constant_values=1)


def _camera(flow: np.ndarray) -> np.ndarray:
    """The affine motion of the half of the picture that agrees best."""
    moves = sample(flow, _PLANE[None, :, :2])[0]
    errors = moves - np.median(moves, axis=0)
    for _ in range(2):
        calm = np.argsort(np.abs(errors).sum(axis=1))[: len(moves) // 2]
        camera = np.linalg.lstsq(_PLANE[calm], moves[calm])[0]
        errors = moves - _PLANE @ camera
    return camera


def grey_size(width: int, height: int) -> tuple[int, int]:
    """The size at which `steps` wants a video's frames."""
    aspect = min(max(width / height, 1 / MAX_ASPECT), MAX_ASPECT)
    return 8 * round((PIXELS * aspect) ** 0.5 / 8), 8 * round((PIXELS / aspect) ** 0.5 / 8)


def steps(frames: Iterable[tuple[float, np.ndarray]]) -> Iterator[Step]:
    """From each frame's time and grey picture."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    before = None
    for time, grey in frames:
        height, width = grey.shape
        half = width // 2, height // 2
        points = grid(*half)
        small = _shrunk(grey, half).astype(np.float32) / 255
        earlier_grey, earlier = before or (grey, small)
        before = grey, small
        flow = _shrunk(finder.calc(earlier_grey, grey, None), half)  # type: ignore[call-overload]
        flow = cv2.transform(flow, np.diag([1 / width, 1 / height]))
        camera = _camera(flow)
        followed = sample(small, cv2.transform(points, camera.T + np.eye(2, 3)))
        left = cv2.absdiff(sample(small, points + flow), earlier)
        cells = np.sort(_shrunk(left, THUMBNAIL), axis=None)
        yield Step(
            time,
            grey,
            _shrunk(small, THUMBNAIL),
            flow,
            camera,
            change=float(cv2.absdiff(followed, earlier).mean()),
            mismatch=float(cells.mean() / (0.05 + (small.std() + earlier.std()) / 2)),
            unrest=float(cells[-len(cells) // 50] - cells[len(cells) // 2]),
        )


def windows[Item](
    items: Iterable[Item], seconds: float, time: Callable[[Item], float]
) -> Iterator[tuple[list[Item], int]]:
    """For each item, those within `seconds` of it and one more on either side, and its place in them."""
    held: deque[Item] = deque()
    rest, place = iter(items), 0
    while True:
        while len(held) <= place or time(held[-1]) <= time(held[place]) + seconds:
            if (item := next(rest, None)) is None:
                break
            held.append(item)
        if place == len(held):
            return
        while place > 1 and time(held[1]) < time(held[place]) - seconds:
            held.popleft()
            place -= 1
        yield list(held), place
        place += 1
