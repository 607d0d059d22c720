"""SigLIP or CLIP as the encoder. B is pictures, N boxes, T patches, D width."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from vog.perception.clip import ClipRegions, ClipText
from vog.perception.hub import Pretrained
from vog.perception.siglip import SiglipText, SiglipVision


def _covered(boxes: Tensor, side: int) -> Tensor:
    """The share [N, T] of each box [N, 4] that lies in each patch of a square grid."""
    edges = torch.arange(side, device=boxes.device)
    low, high = (boxes * side)[..., None].split(2, 1)
    across, down = (torch.minimum(high, edges + 1) - torch.maximum(low, edges)).clamp_min(0).unbind(1)
    return F.normalize((down[:, :, None] * across[:, None]).flatten(1), 1)


class PatchEncoder:
    """A picture is encoded once, and each box is pooled from its patches. Towers load on first use."""

    def __init__(self, model: Pretrained, quick: bool) -> None:
        self.model, self.quick, self.is_clip = model, quick, model.kind("siglip", "clip") == "clip"

    @cached_property
    def vision(self) -> SiglipVision | ClipRegions:
        return (ClipRegions if self.is_clip else SiglipVision)(self.model, self.quick)

    @cached_property
    def text(self) -> SiglipText | ClipText:
        return (ClipText if self.is_clip else SiglipText)(self.model, self.quick)

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self.text(texts)

    @torch.inference_mode()
    def embed_regions(self, pictures: Sequence[Image.Image], boxes: Sequence[np.ndarray]) -> list[np.ndarray]:
        pooled = (
            self.vision.pool(tokens, _covered(tokens.new_tensor(corners), self.vision.side))
            for tokens, corners in zip(self.vision.tokens(pictures), boxes, strict=True)
        )
        return [F.normalize(vectors, dim=-1).cpu().numpy() for vectors in pooled]
