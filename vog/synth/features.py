"""A stand-in for a detector and a video encoder.

A proposal's feature shows one shape: its kind, its gait and whether it has a face, as actors do.
It says nothing of the partner or of where either is. A segment's shows the backdrop and the gait.
"""

import numpy as np

from vog.data.schema import Features, Layout
from vog.synth.scenes import (
    ACTOR,
    BACKDROP_WIDTH,
    FRAMES,
    GAITS,
    HEIGHT,
    NOUNS,
    PARTNER,
    VERBS,
    WIDTH,
    generator,
    scene,
)

LAYOUT = Layout(
    extractor={"name": "synthetic", "version": 1},
    frames=FRAMES,
    proposals=5,
    proposal_width=len(NOUNS) + len(GAITS) + 1,
    segment_width=BACKDROP_WIDTH + len(GAITS),
)
_SIGNAL, _NOISE = 3.0, 0.3
_JITTER = 1.5  # pixels
_MISS_RATE = 0.005  # of boxes that slip off their shape


def extract(clip: str) -> Features:
    seen, rng = scene(clip), generator(clip, "features")
    frames, proposals, shapes = LAYOUT.frames, LAYOUT.proposals, len(seen.nouns)
    gait = np.eye(len(GAITS))[list(GAITS).index(VERBS[seen.verb].gait)]

    looks = np.zeros((proposals, LAYOUT.proposal_width))  # rows past the shapes are bare backdrop
    looks[range(shapes), [NOUNS.index(noun) for noun in seen.nouns]] = 1
    looks[[ACTOR, PARTNER], len(NOUNS) : -1] = gait
    looks[ACTOR, -1] = 1
    features = rng.normal(_SIGNAL * looks, _NOISE, (frames, *looks.shape))
    setting = np.concatenate([2 * seen.backdrop, gait])
    segments = rng.normal(_SIGNAL * setting, _NOISE, (frames, len(setting)))

    slips = (rng.random((frames, shapes, 1)) < _MISS_RATE) * rng.choice([-20, 20], (frames, shapes, 1))
    corners = rng.uniform(0, (WIDTH - 30, HEIGHT - 30), (frames, proposals - shapes, 2))
    clutter = np.concatenate([corners, corners + rng.uniform(16, 30, corners.shape)], axis=-1)
    boxes = np.concatenate([rng.normal(seen.boxes + slips, _JITTER), clutter], axis=1)
    boxes = boxes.clip(0, (WIDTH, HEIGHT) * 2)

    # Best first, as a detector lists them. Only clutter is ever left out.
    scores = rng.uniform(0, 0.5, (frames, proposals)) + 0.5 * (np.arange(proposals) < shapes)
    order = np.arange(frames)[:, None], np.argsort(-scores, axis=1)
    counts = rng.integers(shapes + 1, proposals + 1, frames, dtype=np.int32)
    real = np.arange(proposals) < counts[:, None]
    return Features(
        features=(features[order] * real[..., None]).astype(np.float16),
        segments=segments.astype(np.float16),
        boxes=(boxes[order] * real[..., None]).astype(np.float32),
        scores=(scores[order] * real).astype(np.float32),
        counts=counts,
    )
