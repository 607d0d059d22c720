"""How the picture moves from one frame to the next, and how that carries boxes.

H and W are a flow field's rows and columns, N is boxes and S sample points. Boxes and flow are in shares of
the picture's sides.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

PIXELS = 256 * 144  # of the grey picture on which flow is measured
MAX_ASPECT = 4  # OpenCV's flow needs room for its pyramid
THUMBNAIL = (32, 24)
EDGE_REACH = 0.12  # an edge follows the flow within about this share of its box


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
def _grid(columns: int, rows: int) -> np.ndarray:
    """The centres [rows, columns, 2] of a unit square's cells."""
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    return np.dstack([x, y]).astype(np.float32)


def _sample(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A field's values at points [A, B, 2]."""
    height, width = field.shape[:2]
    where = cv2.transform(points, np.array([[width, 0, -0.5], [0, height, -0.5]]))
    return cv2.remap(field, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _shrunk(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


_PLANE = np.pad(_grid(16, 12).reshape(-1, 2), ((0, 0), (0, 1)), constant_values=1)


def _camera(flow: np.ndarray) -> np.ndarray:
    """The affine motion of the half of the picture that agrees best."""
    moves = _sample(flow, _PLANE[None, :, :2])[0]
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
        points = _grid(*half)
        small = _shrunk(grey, half).astype(np.float32) / 255
        earlier_grey, earlier = before or (grey, small)
        before = grey, small
        flow = _shrunk(finder.calc(earlier_grey, grey, None), half)  # type: ignore[call-overload]
        flow = cv2.transform(flow, np.diag([1 / width, 1 / height]))
        camera = _camera(flow)
        followed = _sample(small, cv2.transform(points, camera.T + np.eye(2, 3)))
        left = cv2.absdiff(_sample(small, points + flow), earlier)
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


_INSIDE = _grid(8, 8).reshape(-1, 2)
_AROUND = (_grid(4, 4) * 2 - 0.5).reshape(-1, 2)
_AROUND = _AROUND[np.abs(_AROUND - 0.5).max(axis=1) > 0.5]
# At an object's rim the flow is blurred with the ground's, and a box that followed it there would lag.
_POINTS = np.concatenate([0.15 + 0.7 * _INSIDE, _AROUND])
_NEAR_EDGE = np.exp(-np.concatenate([_INSIDE, 1 - _INSIDE], axis=1) / EDGE_REACH)  # [S, 4]


def _within(boxes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Points [N, S, 2] at shares [S, 2] of each box's sides."""
    low, high = boxes.T[:2, :, None], boxes.T[2:, :, None]
    return np.dstack(low + (high - low) * shares.T[:, None])


def _edge_moves(boxes: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Each edge follows the points near it, and most of all those that move unlike the box's surroundings."""
    moves = _sample(flow, _within(boxes, _POINTS))
    inside, around = np.split(moves, [len(_INSIDE)], axis=1)
    background = np.sort(around, axis=1)[:, len(_AROUND) // 2, None]
    weights = np.hypot(*(inside - background).transpose(2, 0, 1)) + 2e-4  # [N, S]
    x, y = (weights * inside.transpose(2, 0, 1)) @ _NEAR_EDGE
    return np.where([True, False, True, False], x, y) / (weights @ _NEAR_EDGE)


def carry(boxes: np.ndarray, flows: list[np.ndarray], backwards: bool = False) -> list[np.ndarray]:
    """Boxes [N, 4] after each of the flows; or before each, when the flows are given latest first."""
    if not len(boxes):
        return [boxes] * len(flows)
    path = [boxes.astype(np.float32)]
    for flow in flows:
        now = path[-1]
        if backwards:  # flow is known at the earlier frame, so first guess where the box was
            moved = now - _edge_moves(now - _edge_moves(now, flow), flow)
        else:
            moved = now + _edge_moves(now, flow)
        # Edges that close in on each other have lost their object.
        sides = now[:, 2:] - now[:, :2]
        centre, halves = (
            (moved[:, :2] + moved[:, 2:]) / 2,
            np.maximum(moved[:, 2:] - moved[:, :2], 0.8 * sides) / 2,
        )
        path.append(np.concatenate([centre - halves, centre + halves], axis=1))
    return path[1:]


def own_motion(boxes: np.ndarray, flow: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """How far what is in each box [N, 4] moves, on average, beyond the camera's motion."""
    if not len(boxes):
        return np.zeros(0)
    points = _within(boxes, _INSIDE)
    own = _sample(flow, points) - cv2.transform(points, camera.T)
    return np.hypot(own[..., 0], own[..., 1]).mean(axis=1)
