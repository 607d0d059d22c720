"""When a clause happens. Axes: K keyframes, T frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch

from vog.ground.footage import Footage
from vog.model.relations.model import both
from vog.tracking.chunks import Chunk

SMOOTHING = 0.6  # seconds
DROP = 3.0  # a span ends where the logit has fallen this far below its shot's best,
LIKELY = 1.0  # and below this
STILL = 0.01  # the change a second that a still picture counts as
SHORTEST_PAUSE = 1.0  # seconds
UNJUDGED = 20.0  # a fit above this only says that nothing but the things was judged
MANY_SHOTS = 1 / 3  # times the log of their number comes off each logit: among many, one fits by chance


@dataclass
class Shot:
    chunks: list[Chunk]
    first: int  # the place of its first keyframe among the video's
    edges: np.ndarray  # [T + 1] seconds at which each frame begins, and at which the last ends
    keys: np.ndarray  # [K] places among its frames
    progress: np.ndarray  # [T] how much the picture has changed so far


@dataclass
class Span:
    shot: Shot
    start: float
    end: float
    keys: np.ndarray  # its keyframes' places among the video's
    logit: float


def shots_of(footage: Footage) -> list[Shot]:
    groups = [list(chunks) for _, chunks in groupby(footage.chunks, lambda chunk: chunk.shot)]
    ends = [*(chunks[0].times[0] for chunks in groups[1:]), footage.end]
    shots, first = [], 0
    for chunks, end in zip(groups, ends, strict=True):
        frames, times, change, keyframes = (
            np.concatenate([getattr(chunk, name) for chunk in chunks])
            for name in ("frames", "times", "change", "keyframes")
        )
        edges = np.r_[times, end].clip(footage.start)
        progress = np.cumsum((change + STILL) * np.diff(edges))
        shots.append(Shot(chunks, first, edges, frames.searchsorted(keyframes), progress))
        first += len(keyframes)
    return shots


def during(present: np.ndarray) -> np.ndarray:
    """A thing's logit in a span, from those [..., K] of its keyframes: it need not show in all of them."""
    best = np.sort(present)[..., present.shape[-1] // 2 :]
    return best.mean(-1)


def _both(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return both(torch.as_tensor(first), torch.as_tensor(second)).numpy()


def _verdict(fit: np.ndarray, present: np.ndarray) -> float:
    """A thing that is missing vetoes the clause. Once both are likely, the fit is what ranks it."""
    logit = _both(fit, present)
    return float(logit + (fit - logit) * logit.clip(0, 1) * (fit < UNJUDGED))


def _smoothed(logits: np.ndarray, times: np.ndarray) -> np.ndarray:
    near = (np.arange(len(times))[:, None] + np.arange(-6, 7)).clip(0, len(times) - 1)
    weights = np.exp(-0.5 * ((times[near] - times[:, None]) / SMOOTHING) ** 2)
    weights *= np.diff(near, prepend=-1) > 0  # the ends are repeated
    return (logits[near] * weights).sum(1) / weights.sum(1)


def _runs(shot: Shot, logits: np.ndarray) -> np.ndarray:
    """[spans, 2]: each one's first frame, and the frame after its last, as places in the shot."""
    logits = _smoothed(logits, shot.edges[shot.keys])
    # Between two keyframes, the logit moves when the picture does.
    inside = np.interp(shot.progress, shot.progress[shot.keys], logits) > min(logits.max() - DROP, LIKELY)
    bounds = np.flatnonzero(np.diff(inside, prepend=False, append=False))
    pauses = bounds[1:-1].reshape(-1, 2)
    lasting = np.diff(shot.edges[pauses])[:, 0] >= SHORTEST_PAUSE
    return np.r_[bounds[0], pauses[lasting].ravel(), bounds[-1]].reshape(-1, 2)


def find_spans(shots: Sequence[Shot], fits: np.ndarray, present: np.ndarray) -> list[Span]:
    """Best first, for a clause with logits `fits` [K] and things `present` [things, K], subject first."""
    # A small thing shows only now and then, so the subject alone bounds a span.
    logits, spans = _both(fits, present[0]) if len(present) else fits, []
    for shot in shots:
        for start, stop in _runs(shot, logits[shot.first : shot.first + len(shot.keys)]):
            keys = shot.first + np.flatnonzero((start <= shot.keys) & (shot.keys < stop))
            fit = fits[keys].mean() - MANY_SHOTS * np.log(len(shots))
            logit = _verdict(fit, during(present[:, keys]).min(initial=np.inf))
            spans.append(Span(shot, float(shot.edges[start]), float(shot.edges[stop]), keys, logit))
    return sorted(spans, key=lambda span: -span.logit)
