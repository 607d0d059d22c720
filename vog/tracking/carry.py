"""How the flow carries boxes. N is boxes and S sample points. Both are in shares of the picture's sides."""

import cv2
import numpy as np

from vog.perception.flow import grid, sample, within

EDGE_REACH = 0.12  # an edge follows the flow within about this share of its box

_INSIDE = grid(8, 8).reshape(-1, 2)
_AROUND = (grid(4, 4) * 2 - 0.5).reshape(-1, 2)
_AROUND = _AROUND[np.abs(_AROUND - 0.5).max(axis=1) > 0.5]
# At an object's rim the flow is blurred with the ground's, and a box that followed it there would lag.
_POINTS = np.concatenate([0.15 + 0.7 * _INSIDE, _AROUND])
_NEAR_EDGE = np.exp(-np.concatenate([_INSIDE, 1 - _INSIDE], axis=1) / EDGE_REACH)  # [S, 4]


def _edge_moves(boxes: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Each edge follows the points near it, and most of all those that move unlike the box's surroundings."""
    moves = sample(flow, within(boxes, _POINTS))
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
    points = within(boxes, _INSIDE)
    own = sample(flow, points) - cv2.transform(points, camera.T)
    return np.hypot(own[..., 0], own[..., 1]).mean(axis=1)
