"""A detector of your own, with a fixed list of classes: it finds patches of red, green and blue."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from vog.model.detections import pack

CLASSES = ["red", "green", "blue"]


class Patches:
    width = len(CLASSES)

    def __init__(self, margin: int = 60) -> None:
        self.margin = margin  # by which a channel must pass both others

    def detect(self, pictures: Sequence[Image.Image]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        boxes, features = zip(*map(self._find, pictures), strict=True)
        return list(boxes), list(features)

    def _find(self, picture: Image.Image) -> tuple[np.ndarray, np.ndarray]:
        pixels, boxes, classes = np.asarray(picture, int), [], []
        for channel in range(self.width):
            mask = pixels[..., channel] > np.delete(pixels, channel, -1).max(-1) + self.margin
            for rows, columns in ndimage.find_objects(ndimage.label(mask)[0]):
                boxes.append([columns.start, rows.start, columns.stop, rows.stop])
                classes.append(channel)
        # A region's logit for a text is (cosine + shift) * scale.
        ones = torch.ones(len(boxes), 1)
        features = pack(torch.eye(self.width)[classes], shift=-0.5 * ones, scale=8 * ones)
        return np.array(boxes, np.float32).reshape(-1, 4), features.numpy()

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """A text that names no class fits all of them a little."""
        named = np.array([[name in text.lower().split() for name in CLASSES] for text in texts]) + 1e-3
        return named / np.linalg.norm(named, axis=1, keepdims=True)
