"""The frozen transformer inside OWL-ViT, CLIP and SigLIP, run straight from its weights file.

Importing transformers, and building the towers that a command does not use, would take longer than a search.
B is pictures or texts, T tokens, D width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from vog.perception.hub import Pretrained
from vog.perception.products import Product, attend, best_device, product

BATCH_TOKENS = {"cpu": 256, "cuda": 16384}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "quick_gelu": lambda x: F.silu(x.mul_(1.702), inplace=True).mul_(1 / 1.702),
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_pytorch_tanh": F.gelu,  # within 0.001 of it, and four times as quick
}


@dataclass
class Weights:
    """The layers of a pretrained model whose names begin with `prefix`."""

    model: Pretrained
    prefix: str
    config: dict[str, Any]
    quick: bool
    device: torch.device = field(default_factory=best_device)

    def __getitem__(self, name: str) -> Tensor:
        return self.model[self.prefix + name].to(self.device)

    def linear(self, *names: str, quick: bool = False, spiky: bool = False) -> Product:
        """Several layers on one input are computed as one."""
        weights, biases = ([self[f"{name}.{part}"] for name in names] for part in ("weight", "bias"))
        weight = torch.cat(weights) if len(names) > 1 else weights[0]
        return product(weight.flatten(1), torch.cat(biases), self.device, quick, spiky)

    def norm(self, name: str) -> Product:
        weight, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        return lambda x: F.layer_norm(x, weight.shape, weight, bias, self.config["layer_norm_eps"])

    def mlp(self, name: str, first: str = "fc1", second: str = "fc2") -> Product:
        up = self.linear(f"{name}.{first}", quick=self.quick)
        down = self.linear(f"{name}.{second}", quick=self.quick, spiky=True)
        activation = ACTIVATIONS[self.config["hidden_act"]]
        return lambda x: down(activation(up(x)))


class _Block:
    def __init__(self, weights: Weights, name: str) -> None:
        self.heads, self.quick = weights.config["num_attention_heads"], weights.quick
        self.norm1, self.norm2 = weights.norm(f"{name}.layer_norm1"), weights.norm(f"{name}.layer_norm2")
        self.qkv = weights.linear(*(f"{name}.self_attn.{part}_proj" for part in "qkv"), quick=weights.quick)
        self.out = weights.linear(f"{name}.self_attn.out_proj", quick=weights.quick)
        self.mlp = weights.mlp(f"{name}.mlp")

    def __call__(self, x: Tensor, causal: bool) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = self.out(attend(q, k, v, causal, self.quick).transpose(1, 2).flatten(2)).add_(x)
        return self.mlp(self.norm2(x)).add_(x)


class Tower:
    def __init__(self, weights: Weights) -> None:
        self.blocks = [
            _Block(weights, f"encoder.layers.{n}") for n in range(weights.config["num_hidden_layers"])
        ]

    def __call__(self, x: Tensor, causal: bool = False) -> Tensor:
        """[B, T, D] to the same."""
        for block in self.blocks:
            x = block(x, causal)
        return x


class Patches:
    """Stretches pictures to a grid of patches, and embeds each."""

    def __init__(self, weights: Weights) -> None:
        self.kernel = weights["embeddings.patch_embedding.weight"]  # [D, 3, patch, patch]
        self.settings = weights.model.settings("preprocessor_config.json")

    def __call__(self, pictures: Sequence[Image.Image], rows: int, columns: int) -> Tensor:
        """[B, rows * columns, D]"""
        side, device = self.kernel.shape[-1], self.kernel.device
        fit = ImageOps.fit if self.settings.get("do_center_crop") else Image.Image.resize
        sized = [
            fit(picture, (columns * side, rows * side), self.settings["resample"]) for picture in pictures
        ]
        mean, deviation = (
            torch.tensor(self.settings[key], device=device) * 255 for key in ("image_mean", "image_std")
        )
        pixels = (torch.from_numpy(np.array(sized)).to(device) - mean) / deviation
        patches = pixels.view(-1, rows, side, columns, side, 3).permute(0, 1, 3, 5, 2, 4)
        return F.linear(patches.flatten(3).flatten(1, 2), self.kernel.flatten(1))


def embed_by_length(tokens: Sequence[Sequence[int]], embed: Callable[[Tensor], Tensor]) -> np.ndarray:
    """Unit vectors [texts, D]. `embed` gets texts of one length at a time, so nothing is spent on padding."""
    order = sorted(range(len(tokens)), key=lambda text: len(tokens[text]))
    parts: list[Tensor] = []
    for length, texts in groupby((tokens[text] for text in order), len):
        parts += map(
            embed, torch.tensor(list(texts)).split(max(BATCH_TOKENS[best_device().type] // length, 1))
        )
    return F.normalize(torch.cat(parts), dim=-1).cpu().numpy()[np.argsort(order)]
