"""From scores to one box per role and frame."""

from itertools import pairwise

import numpy as np

from vog.data.boxes import iou

STAYING = 3.0  # what an overlap of 1 with the previous frame's box is worth, in log score
SAME_OBJECT = 0.7


def best_path(scores: np.ndarray, boxes: np.ndarray) -> dict[int, int]:
    """A proposal for each frame with a score [F, P] above 0, favouring one object throughout (Viterbi)."""
    frames = np.flatnonzero(scores.any(axis=-1)).tolist()
    if not frames:
        return {}
    with np.errstate(divide="ignore"):
        logs = np.log(scores)
    total, origins = logs[frames[0]], []
    for before, frame in pairwise(frames):
        steps = total + STAYING * iou(boxes[frame][:, None], boxes[before])
        origins.append(steps.argmax(axis=-1))
        total = steps.max(axis=-1) + logs[frame]
    path = [int(total.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return dict(zip(frames, reversed(path), strict=True))


def link(scores: np.ndarray, boxes: np.ndarray) -> list[dict[int, int]]:
    """Each role's path through scores [R, F, P]. A role cannot take an earlier role's object."""
    free, paths = np.ones(boxes.shape[:2], bool), []
    for role in scores:
        paths.append(best_path(role * free, boxes))
        for frame, proposal in paths[-1].items():
            free[frame] &= iou(boxes[frame, proposal], boxes[frame]) < SAME_OBJECT
    return paths
