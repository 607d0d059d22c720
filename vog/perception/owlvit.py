"""OWL-ViT, the detector: a box for every patch, with a feature that scores it for any phrase.

B is pictures, N boxes, D a feature's width.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from vog.model.detections import pack
from vog.perception.clip import ClipText, ClipVision, tower_weights
from vog.perception.hub import Pretrained
from vog.perception.tower import Weights

MAX_STRETCH = 2


def _padded(picture: Image.Image) -> Image.Image:
    """Stretching to a square loses people in a panorama. At 16:9, padding loses more."""
    if max(picture.size) <= MAX_STRETCH * min(picture.size):
        return picture
    least = max(picture.size) * 3 // 4
    padded = Image.new("RGB", (max(picture.width, least), max(picture.height, least)), "gray")
    padded.paste(picture)
    return padded


class _Boxes:
    def __init__(self, model: Pretrained, quick: bool) -> None:
        vision = tower_weights(model, "owlvit.", "vision", quick)
        self.vision = ClipVision(vision, "pre_layernorm")
        heads = Weights(model, "", vision.config, quick)
        self.norm = heads.norm("layer_norm")
        self.box_layers = [heads.linear(f"box_head.dense{n}") for n in range(3)]
        self.classes = heads.linear(
            *(f"class_head.{name}" for name in ("dense0", "logit_shift", "logit_scale"))
        )

    def __call__(self, pictures: Sequence[Image.Image], rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """Corners [B, N, 4] as shares of the picture's sides, and features [B, N, D]."""
        tokens = self.vision(pictures, rows, columns)
        x = self.norm(tokens[:, 1:] * tokens[:, :1])
        first, second, last = self.box_layers
        cells = torch.cartesian_prod(torch.arange(1, rows + 1), torch.arange(1, columns + 1)).flip(1)
        anchors = F.pad(cells, (0, 2), value=1).to(x.device) / self.vision.side
        offsets = last(F.gelu(second(F.gelu(first(x)))))
        centres, sizes = (offsets + (anchors + 1e-4).log() - (1e-4 - anchors).log1p()).sigmoid().split(2, -1)
        classes = self.classes(x)
        embeddings, shift, scale = classes[..., :-2], classes[..., -2:-1], classes[..., -1:]
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)
        corners *= self.vision.side / x.new_tensor([columns, rows] * 2)
        return corners, pack(embeddings, shift, F.elu(scale) + 1)


class OwlVit:
    """A picture is scaled to about `patches` patches, or with None, stretched to the model's whole square.

    Each tower is loaded when it is first used.
    """

    def __init__(self, model: Pretrained, quick: bool, patches: int | None) -> None:
        self.model, self.quick, self.patches = model, quick, patches

    @cached_property
    def _boxes(self) -> _Boxes:
        return _Boxes(self.model, self.quick)

    @cached_property
    def _text(self) -> ClipText:
        return ClipText(self.model, self.quick, "owlvit.")

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._text(texts)

    @torch.inference_mode()
    def detect(self, pictures: Sequence[Image.Image]) -> tuple[np.ndarray, np.ndarray]:
        seen = pictures if self.patches else [_padded(picture) for picture in pictures]
        corners, features = (part.cpu().numpy() for part in self._boxes(seen, *self._grid(*seen[0].size)))
        boxes = corners * np.array(seen[0].size * 2, np.float32)
        return boxes.clip(0, np.array(pictures[0].size * 2, np.float32)), features

    def _grid(self, width: int, height: int) -> tuple[int, int]:
        """The model was trained on pictures padded to a square. The padding's patches are left out."""
        side = self._boxes.vision.side
        if self.patches is None:
            return side, side
        scale = min((self.patches / (width * height)) ** 0.5, side / max(width, height))
        return max(round(height * scale), 1), max(round(width * scale), 1)
