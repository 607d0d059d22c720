"""How a region's feature is packed, and the detector's own score of it for any phrase.

A feature is the region's look and its motion, if the extractor keeps them, then OWL-ViT's class embedding,
then the shift and the scale of its logit. No other file knows that. Axes: P regions, K phrases, E the width
of a phrase.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vog.data.schema import Layout

MOTION = 24  # numbers, all 0 in a photo


def pack(embeddings: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """The detector's part of features. Entries near 1 suit the layers that are trained on them."""
    return torch.cat([F.normalize(embeddings, dim=-1) * embeddings.shape[-1] ** 0.5, shift, scale], -1)


def with_looks(features: Tensor, looks: Tensor) -> Tensor:
    return torch.cat([F.normalize(looks, dim=-1) * looks.shape[-1] ** 0.5, features], -1)


def with_motion(features: np.ndarray, motions: np.ndarray, layout: Layout) -> np.ndarray:
    look = look_width(layout)
    return np.hstack([features[:, :look], motions.astype(features.dtype), features[:, look:]])


def feature_width(phrase: int, others: int) -> int:
    return others + phrase + 2


def look_width(layout: Layout) -> int:
    return layout.segment_width * layout.extractor.get("looks", False)


def motion_width(layout: Layout) -> int:
    return MOTION * layout.extractor.get("motion", False)


def phrase_width(layout: Layout) -> int:
    return layout.proposal_width - feature_width(0, look_width(layout) + motion_width(layout))


def appearance(features: np.ndarray, layout: Layout) -> np.ndarray:
    """What tells one object from another: its look, or where there is none, its class."""
    return features[..., : look_width(layout) or -2]


class Detections:
    def __init__(self, features: Tensor, width: int) -> None:
        """`features` [..., P, D] are scored for phrases of that `width`."""
        # A view is a region's look, followed by its motion.
        self.views, embeddings, self.shift, self.scale = features.tensor_split([-2 - width, -2, -1], -1)
        self.embeddings = F.normalize(embeddings, dim=-1)

    def logits(self, phrases: Tensor) -> Tensor:
        """[..., K, P] for unit `phrases` [..., K, E]."""
        return (phrases @ self.embeddings.mT + self.shift.mT) * self.scale.mT

    def cosines(self, texts: Tensor) -> Tensor:
        """[..., K, P] between the encoder's unit `texts` [..., K, S] and the regions' looks."""
        return texts @ self.views[..., : texts.shape[-1]].mT / texts.shape[-1] ** 0.5

    def log_scores(self, phrases: Tensor) -> Tensor:
        """[B, K, C, F, P] for features [B, C, F, P, D] and `phrases` [B, K, E]."""
        return F.logsigmoid(self.logits(phrases[:, None, None])).movedim(3, 1)
