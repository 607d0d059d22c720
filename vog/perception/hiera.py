"""Hiera, the picture tower of SAM 2. H and W are rows and columns of tokens, and D is a width."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vog.perception.products import attend
from vog.perception.tower import Weights


def _halved(x: Tensor) -> Tensor:
    """[H, W, D] to [H / 2, W / 2, D], by the greatest of each four."""
    return F.max_pool2d(x[None].permute(0, 3, 1, 2), 2)[0].permute(1, 2, 0)


def _windows(x: Tensor, rows: int, columns: int, heads: int) -> Tensor:
    """[H, W, D] to [windows, heads, rows * columns, D / heads]."""
    x = x.unflatten(2, (heads, -1)).unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    return x.permute(0, 2, 4, 1, 3, 5).flatten(3, 4).flatten(0, 1)


class _Block:
    def __init__(self, weights: Weights, name: str, heads: int, window: int | None, halves: bool) -> None:
        """With no `window`, every token sees every other."""
        self.heads, self.window, self.quick = heads, window, weights.quick
        self.norm1, self.norm2 = weights.norm(f"{name}.layer_norm1"), weights.norm(f"{name}.layer_norm2")
        self.qkv = weights.linear(f"{name}.attn.qkv", quick=weights.quick)
        self.out = weights.linear(f"{name}.attn.proj", quick=weights.quick)
        self.widen = weights.linear(f"{name}.proj", quick=weights.quick) if halves else None
        self.mlp = weights.mlp(f"{name}.mlp", "proj_in", "proj_out")

    def __call__(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        rows, columns = self.window or x.shape[0], self.window or x.shape[1]
        q, k, v = self.qkv(normed).chunk(3, -1)
        k, v = (_windows(part, rows, columns, self.heads) for part in (k, v))
        if self.widen:
            x, q, rows, columns = _halved(self.widen(normed)), _halved(q), rows // 2, columns // 2
        seen = attend(_windows(q, rows, columns, self.heads), k, v, quick=self.quick)
        seen = seen.unflatten(2, (rows, columns)).unflatten(0, (len(q) // rows, -1))
        x = self.out(seen.permute(0, 3, 1, 4, 2, 5).reshape(q.shape)).add_(x)
        return self.mlp(self.norm2(x)).add_(x)


class Hiera:
    def __init__(self, weights: Weights) -> None:
        config, self.stages = weights.config, []
        self.patches = weights["patch_embed.projection.weight"], weights["patch_embed.projection.bias"]
        self.positions, self.window_positions = weights["pos_embed"], weights["pos_embed_window"]
        for stage, count in enumerate(config["blocks_per_stage"]):
            first, blocks = sum(config["blocks_per_stage"][:stage]), []
            for n in range(first, first + count):
                halves, heads = 0 < n == first, config["num_attention_heads_per_stage"][stage]
                window = config["window_size_per_stage"][stage - halves]
                is_global = n in config["global_attention_blocks"]
                blocks.append(_Block(weights, f"blocks.{n}", heads, None if is_global else window, halves))
            self.stages.append(blocks)

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """From [height, width, 3], the tokens [H, W, D] of each stage: one to 4, 8, 16 and 32 pixels.

        Both sides must hold whole windows at every stage, as multiples of 224 do.
        """
        x = F.conv2d(pixels[None].permute(0, 3, 1, 2), *self.patches, stride=4, padding=3)
        repeats = (size // side for size, side in zip(x.shape, self.window_positions.shape, strict=True))
        x += F.interpolate(self.positions, x.shape[2:], mode="bicubic") + torch.tile(
            self.window_positions, tuple(repeats)
        )
        x, stages = x[0].permute(1, 2, 0), []
        for blocks in self.stages:
            for block in blocks:
                x = block(x)
            stages.append(x)
        return stages
