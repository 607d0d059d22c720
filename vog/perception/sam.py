"""SAM 2 as the outliner: it finds the object in a rough box, and so the box that just holds it.

It sees a picture in a fifth of the pixels that it was trained on, and has no memory of other frames.
N is boxes, T the picture's tokens in H rows and W columns, P a prompt's tokens, and D a width.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from vog.perception.hiera import Hiera
from vog.perception.hub import Pretrained
from vog.perception.products import Product, attend
from vog.perception.settings import OUTLINER, REVISIONS
from vog.perception.tower import Weights

SIZE = 448, 448  # whole windows of the tower
ADVICE = "Its first use needs the network. --no-tighten, or tighten=False, does without it."
MARGIN = 0.15  # of a box's sides: how far beyond it the object is looked for
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
HEADS, DECODER = 8, {"layer_norm_eps": 1e-5, "hidden_act": "relu"}  # which its config.json leaves out
MASK = 5  # the place of the token whose mask is of the whole object, and not of a part
FAINTEST = -1.5  # a logit. At this size, thin limbs stay below zero


class _Attention:
    def __init__(self, weights: Weights, name: str) -> None:
        self.parts = [weights.linear(f"{name}.{part}_proj", quick=weights.quick) for part in "qkv"]
        self.out = weights.linear(f"{name}.o_proj", quick=weights.quick)

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Queries, keys and values, each [N or 1, tokens, D]."""
        q, k, v = (
            part(x).unflatten(-1, (HEADS, -1)).transpose(1, 2).expand(max(map(len, inputs)), -1, -1, -1)
            for part, x in zip(self.parts, inputs, strict=True)
        )
        return self.out(attend(q, k, v).transpose(1, 2).flatten(2))


class _Exchange:
    """A layer in which the prompts read the picture, and a copy of the picture reads each prompt."""

    def __init__(self, weights: Weights, number: int) -> None:
        name, self.is_first = f"transformer.layers.{number}", number == 0
        self.own, self.reading, self.writing = (
            _Attention(weights, f"{name}.{part}")
            for part in ("self_attn", "cross_attn_token_to_image", "cross_attn_image_to_token")
        )
        self.norms = [weights.norm(f"{name}.layer_norm{n}") for n in range(1, 5)]
        self.mlp = weights.mlp(f"{name}.mlp", "proj_in", "proj_out")

    def __call__(self, x: Tensor, prompts: Tensor, picture: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """`x` and `prompts` are [N, P, D], the `picture` [N or 1, T, D], and its `places` [T, D]."""
        x = self.norms[0](self.own(x, x, x) if self.is_first else x + self.own(x + prompts, x + prompts, x))
        placed = picture + places
        x = self.norms[1](x + self.reading(x + prompts, placed, picture))
        x = self.norms[2](x + self.mlp(x))
        return x, self.norms[3](self.writing(placed, x + prompts, x).add_(picture))


def _extent(logits: np.ndarray) -> tuple[float, float]:
    """Where a row of cells first and last crosses zero, in cells."""
    inside = np.flatnonzero(logits > 0)
    first, last = inside[[0, -1]]
    padded = np.r_[-logits[0], logits, -logits[-1]]  # which puts a crossing at the row's end
    before, after = padded[first], padded[last + 2]
    return (
        first + 0.5 - logits[first] / (logits[first] - before),
        last + 0.5 + logits[last] / (logits[last] - after),
    )


def _in_a_row(first: Weights, name: str, second: Weights, other: str) -> Product:
    """Two linear layers as one."""
    weight = second[f"{other}.weight"].flatten(1) @ first[f"{name}.weight"].flatten(1)
    return partial(F.linear, weight=weight, bias=second.linear(other)(first[f"{name}.bias"]))


def _doubling(weights: Weights, name: str) -> Product:
    """From [H, W, D] to [2 H, 2 W, less]."""
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def doubled(x: Tensor) -> Tensor:
        x = (x @ weight.flatten(1)).unflatten(2, weight.shape[1:])
        return x.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1) + bias

    return doubled


class _Masks:
    def __init__(self, model: Pretrained, quick: bool) -> None:
        config = model.settings()["vision_config"]["backbone_config"]
        self.tower = Hiera(Weights(model, "vision_encoder.backbone.", config, quick))
        neck = Weights(model, "vision_encoder.neck.convs.", config, quick)
        prompt = Weights(model, "prompt_encoder.", config, quick)
        own = Weights(model, "mask_decoder.", DECODER, quick)
        finer = (_in_a_row(neck, str(3 - n), own, f"conv_s{n}") for n in range(2))
        self.neck = [*finer, neck.linear("1"), neck.linear("0")]  # by stage
        self.frequencies = prompt["shared_embedding.positional_embedding"]
        self.corners = prompt["point_embed.weight"][2:]
        self.doublings = [_doubling(own, f"upscale_conv{n}") for n in (1, 2)]
        self.doubled_norm = own.norm("upscale_layer_norm")
        self.layers = [_Exchange(own, number) for number in range(2)]
        self.last = _Attention(own, "transformer.final_attn_token_to_image")
        self.last_norm = own.norm("transformer.layer_norm_final_attn")
        asked = [own[f"{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")]
        self.around = torch.cat(asked), prompt["not_a_point_embed.weight"]  # a box's corners
        names = "proj_in", "layers.0", "proj_out"
        self.drawing = [own.linear(f"output_hypernetworks_mlps.3.{name}") for name in names]
        self.blank = prompt["no_mask_embed.weight"] + model["no_memory_embedding"].to(own.device)

    def _embed_places(self, shares: Tensor) -> Tensor:
        """[..., 2] to [..., D]"""
        angles = 2 * math.pi * (2 * shares - 1) @ self.frequencies
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _see(self, picture: Image.Image) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens [H, W, D], and finer ones [2 H, 2 W, D / 4] and [4 H, 4 W, D / 8]."""
        pixels = torch.from_numpy(np.array(picture.resize(SIZE, Image.Resampling.BILINEAR)))
        mean, deviation = self.blank.new_tensor([MEAN, DEVIATION])
        stages = self.tower((pixels.to(mean) - mean) / deviation)
        finest, fine, tokens, coarse = (layer(x) for layer, x in zip(self.neck, stages, strict=True))
        return tokens + coarse.repeat_interleave(2, 0).repeat_interleave(2, 1) + self.blank, fine, finest

    def _read(self, tokens: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """For each box [N, 4]: its view [N, H, W, D] of the tokens, and its mask's weights [N, D / 8]."""
        rows, columns = ((torch.arange(count).to(tokens) + 0.5) / count for count in tokens.shape[:2])
        places = self._embed_places(torch.cartesian_prod(rows, columns).flip(1))
        corners = self._embed_places(boxes.view(-1, 2, 2)) + self.corners
        before, after = (x.expand(len(boxes), -1, -1) for x in self.around)
        x = prompts = torch.cat([before, corners, after], 1)
        views = tokens.flatten(0, 1)[None]
        for layer in self.layers:
            x, views = layer(x, prompts, views, places)
        x = x[:, MASK, None]
        x = self.last_norm(x + self.last(x + prompts[:, MASK, None], views + places, views))[:, 0]
        first, second, last = self.drawing
        return views.unflatten(1, tokens.shape[:2]), last(second(first(x).relu()).relu())

    def __call__(self, picture: Image.Image, boxes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Around each box [N, 4]: the logits that cells show its object, and the box of those cells."""
        tokens, fine, finest = self._see(picture)
        views, drawings = self._read(tokens, tokens.new_tensor(boxes))
        grid, margins = np.array(tokens.shape[1::-1]), MARGIN * (boxes[:, 2:] - boxes[:, :2])
        lows = np.floor((boxes[:, :2] - margins) * grid).clip(0, grid - 1)
        highs = np.ceil((boxes[:, 2:] + margins) * grid).clip(lows + 1, grid)
        first, second = self.doublings
        for view, drawing, area in zip(views, drawings, np.hstack([lows, highs]).astype(int), strict=True):
            x, *finer = (
                whole[n * area[1] : n * area[3], n * area[0] : n * area[2]]
                for whole, n in ((view, 1), (fine, 2), (finest, 4))
            )
            x = F.gelu(self.doubled_norm(first(x) + finer[0]))
            yield (F.gelu(second(x) + finer[1]) @ drawing).cpu().numpy(), area / np.tile(grid, 2)


class Sam:
    """It is loaded when it is first used."""

    def __init__(self, name: str = OUTLINER, quick: bool = True) -> None:
        self.model, self.quick = Pretrained(name, REVISIONS.get(name), ADVICE), quick

    @cached_property
    def masks(self) -> _Masks:
        return _Masks(self.model, self.quick)

    @torch.inference_mode()
    def tighten(self, picture: Image.Image, boxes: np.ndarray) -> np.ndarray:
        """Boxes [N, 4] in shares of the picture's sides. One that holds no object becomes NaN."""
        tight = np.full_like(boxes, np.nan)
        for box, (logits, area) in zip(tight, self.masks(picture, boxes), strict=True):
            for axis in range(2 if logits.max() > FAINTEST else 0):
                row = logits.max(axis) - FAINTEST
                box[axis::2] = np.interp(_extent(row), [0, len(row)], area[axis::2])
        return tight
