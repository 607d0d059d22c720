"""A few sampled frames of a video with their features: what every sentence about them shares."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from PIL import Image

from vog.data.schema import Features
from vog.video.decode import Video
from vog.video.extractor import Extractor

KEPT_SIDE = 960


@dataclass
class Window:
    features: Features
    size: np.ndarray  # the video's width and height
    pictures: list[Image.Image]  # scaled down, for crops
    crops: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)  # embeddings by frame and proposal

    @classmethod
    def extract(cls, video: Video, frames: list[int], extractor: Extractor) -> Self:
        pictures = list(video.read(frames))
        features = extractor(pictures)
        for picture in pictures:
            picture.thumbnail((KEPT_SIDE, KEPT_SIDE))
        return cls(features, np.array([video.width, video.height]), pictures)

    @property
    def valid(self) -> np.ndarray:
        """[F, P]"""
        return np.arange(self.features.boxes.shape[1]) < self.features.counts[:, None]
