"""A stand-in for a detector and a video encoder.

A proposal's feature shows its shape, its part in the action and the pair's pose, but never the gait, and
seldom the other shape. In the hard set it shows only its shape and whether that is the actor, so the rest
must be read from where the boxes are. A segment's shows only the gait and the heading.
"""

from dataclasses import replace

import numpy as np

from vog.data.schema import Features, Layout
from vog.synth import EXTRACTOR
from vog.synth.scenes import (
    ACTOR,
    FRAMES,
    GAITS,
    HEIGHT,
    NOUNS,
    PARTNER,
    SIDES,
    VERBS,
    WIDTH,
    generator,
    scene,
)

# The parts of a proposal's feature.
OWN, PART, OTHER, POSE = np.split(
    np.arange(2 * len(NOUNS) + 2 + len(SIDES)), np.cumsum([len(NOUNS), 2, len(NOUNS)])
)
LAYOUT = Layout(
    extractor=EXTRACTOR,
    frames=FRAMES,
    proposals=4,
    proposal_width=int(POSE[-1]) + 1,
    segment_width=len(GAITS),
)
HARD_LAYOUT = replace(LAYOUT, extractor=EXTRACTOR | {"hard": True}, proposal_width=int(PART[ACTOR]) + 1)
# The share of the pair's boxes that catch a part of the other shape. With none, a small model does not
# find out in a minute that the other noun matters.
_GLIMPSE_RATE = 0.3
_SIGNAL, _NOISE = 3.0, 0.15
_JITTER = 1.5  # pixels
_MISS_RATE = 0.005  # of boxes that slip off their shape


def extract(clip: str, layout: Layout) -> Features:
    seen, rng = scene(clip), generator(clip, "features")
    frames, proposals, shapes = layout.frames, layout.proposals, len(seen.nouns)
    verb = VERBS[seen.verb]
    nouns, pair = np.array([NOUNS.index(noun) for noun in seen.nouns]), [ACTOR, PARTNER]

    looks = np.zeros((frames, proposals, LAYOUT.proposal_width))  # rows past the shapes are bare backdrop
    looks[:, range(shapes), OWN[nouns]] = 1
    looks[:, pair, PART] = 1
    looks[:, pair, POSE[list(SIDES).index(verb.side)]] = 1
    looks[:, pair, OTHER[nouns[pair[::-1]]]] = rng.random((frames, len(pair))) < _GLIMPSE_RATE
    features = rng.normal(_SIGNAL * looks, _NOISE)[..., : layout.proposal_width]
    motion = seen.heading * np.array([gait == verb.gait for gait in GAITS])
    segments = rng.normal(_SIGNAL * motion, _NOISE, (frames, len(motion)))

    slips = (rng.random((frames, shapes, 1)) < _MISS_RATE) * rng.choice([-20, 20], (frames, shapes, 1))
    corners = rng.uniform(0, (WIDTH - 30, HEIGHT - 30), (frames, proposals - shapes, 2))
    clutter = np.concatenate([corners, corners + rng.uniform(16, 30, corners.shape)], axis=-1)
    boxes = np.concatenate([rng.normal(seen.boxes + slips, _JITTER), clutter], axis=1)
    boxes = boxes.clip(0, (WIDTH, HEIGHT) * 2)

    # Best first, as a detector lists them. Only clutter is ever left out.
    scores = rng.uniform(0, 0.5, (frames, proposals)) + 0.5 * (np.arange(proposals) < shapes)
    order = np.arange(frames)[:, None], np.argsort(-scores, axis=1)
    counts = rng.integers(shapes, proposals + 1, frames, dtype=np.int32)
    real = np.arange(proposals) < counts[:, None]
    return Features(
        features=(features[order] * real[..., None]).astype(np.float16),
        segments=segments.astype(np.float16),
        boxes=(boxes[order] * real[..., None]).astype(np.float32),
        scores=(scores[order] * real).astype(np.float32),
        counts=counts,
    )
