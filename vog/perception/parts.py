"""What the extractor asks of its networks, and what it makes of a picture.

B is pictures, N regions, K texts, D a feature's width and S the encoder's.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from vog.perception.motion import Motion


class Detector(Protocol):
    def detect(self, pictures: Sequence[Image.Image]) -> tuple[Iterable[np.ndarray], Iterable[np.ndarray]]:
        """For each of pictures of one size: boxes [N, 4] in pixels, and features [N, D] from `pack`."""

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [K, width] that score those features."""


class Encoder(Protocol):
    def embed_regions(self, pictures: Sequence[Image.Image], boxes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Unit vectors [1 + N, S] of each picture and its boxes [N, 4], given as shares of its sides."""

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [K, S] of the same space."""


class Outliner(Protocol):
    def tighten(self, picture: Image.Image, boxes: np.ndarray) -> np.ndarray:
        """The box of the object in each rough box [N, 4], or NaN. Both are shares of the picture's sides."""


@dataclass(frozen=True)
class Keyframe:
    picture: Image.Image
    motion: Motion | None = None  # a still has none
    is_outlined: bool = False  # its likeliest regions are to get tight boxes


@dataclass
class Regions:
    """All that is kept of one picture, likeliest object first. None of it depends on a sentence."""

    boxes: np.ndarray  # [N, 4] float32, in pixels
    features: np.ndarray  # [N, D] float16
    looks: np.ndarray  # [N, width] the part of the features that tells one object from another
    scores: np.ndarray  # [N] how well each fits any common noun
    segment: np.ndarray  # [S] float16, the encoder's view of the whole picture
    tight: np.ndarray | None = None  # [N, 4] float32: the outliner's boxes, or NaN
