"""An encoder of your own: a picture or a region is its mean colour, and so is a text that names one."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor


def _unit(colours: Sequence) -> np.ndarray:
    centred = np.array(colours, np.float32) - 127.25
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


class MeanColour:
    width = 3

    def embed_regions(self, pictures: Sequence[Image.Image], boxes: Sequence[np.ndarray]) -> list[np.ndarray]:
        def mean(picture: Image.Image, box: np.ndarray) -> object:
            corners = tuple((box.clip(0, 1) * (picture.size * 2)).tolist())
            return picture.resize((1, 1), Image.Resampling.BOX, corners).getpixel((0, 0))

        whole = np.array([0, 0, 1, 1])
        return [
            _unit([mean(one, box) for box in [whole, *own]]) for one, own in zip(pictures, boxes, strict=True)
        ]

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        names = (
            next((word for word in text.lower().split() if word in ImageColor.colormap), "grey")
            for text in texts
        )
        return _unit([ImageColor.getrgb(name) for name in names])
