"""Which of several look-alikes does it, and to which? The model sees moments, and this adds what tracks show.

The weights are log odds. They are set by judgement, since no training set has both tracks of an action.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from vog.data.boxes import iou
from vog.tracking.tracks import Track

MOVING = 0.5  # for each doubling of a track's speed above RESTING: what takes part in an action tends to move
RESTING = 0.02  # picture sides a second
APART = 1.5  # against two things that never come within their own size of each other
ONWARD = 1.5  # an agent tends to move towards its patient, and the patient away
ONE_OBJECT = 0.5  # mean IoU


class Pair(NamedTuple):
    agent: Track
    patient: Track
    doubt: float  # from 0 to ONWARD: how much better the two would fit with their roles swapped


def evidence(track: Track) -> float:
    """The log of the model's belief in it, over all keyframes of its stretch."""
    return float(np.log(track.score * (track.regions >= 0).mean()))


def _alone(track: Track) -> float:
    return evidence(track) + MOVING * float(np.log2(1 + min(track.motion / RESTING, 3)))


def _together(agent: Track, patient: Track, are_alike: bool) -> tuple[float, float]:
    """What speaks for the pair whichever of the two acts, and what speaks for this way round."""
    _, own, other = np.intersect1d(agent.frames, patient.frames, return_indices=True)
    if not len(own):
        return -APART, 0
    first, second = agent.boxes[own], patient.boxes[other]  # [frames, 4]
    if are_alike and iou(first, second).mean() > ONE_OBJECT:
        return -np.inf, 0
    size = np.mean([boxes[:, 2:] - boxes[:, :2] for boxes in (first, second)])
    gaps = (np.maximum(first[:, :2], second[:, :2]) - np.minimum(first[:, 2:], second[:, 2:])).max(1)
    here, there = ((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (first, second))
    towards = (there - here) / np.linalg.norm(there - here, axis=1, keepdims=True).clip(1)
    drift = (np.diff(here + there, axis=0) * towards[:-1]).sum()
    return -APART * np.clip(gaps.min() / size, 0, 1), ONWARD * np.tanh(drift / size)


def best_pair(agents: Sequence[Track], patients: Sequence[Track], are_alike: bool) -> Pair:
    """Things that `are_alike` could be given one object, and must not be."""
    pairs = list(product(agents, patients))
    either_way, onward = np.array([_together(*pair, are_alike) for pair in pairs]).T
    either_way += [sum(map(_alone, pair)) for pair in pairs]
    best, ideal = (either_way + onward).argmax(), (either_way + abs(onward)).max()
    doubt = (ideal - either_way[best] - onward[best]) / 2 if np.isfinite(ideal) else 0
    agent, patient = pairs[best]
    return Pair(agent, patient, float(doubt))
