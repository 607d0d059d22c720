"""Attention with the relative position bias (paper eq. 4), in memory that is linear in the tokens.

The position encoding is one linear layer and a ReLU, so the bias between tokens i and j is
relu(u_i - w_j) for two numbers per token and head, and no table of pairs has to be kept.
"""

import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from vog.model.kernels.masks import dropout
from vog.model.kernels.products import linear

MASKED = -1e9  # finite, so that a set with no real token gives no NaN
WHOLE_SCORES = {"cpu": 1 << 17, "cuda": 1 << 20}  # up to this many scores a head, all are kept
BLOCK_SCORES = {"cpu": 1 << 21, "cuda": 1 << 25}  # otherwise they are made in blocks of this size
FUSED_MAX_WIDTH = 256


class Bias(NamedTuple):
    """relu(queries_i - keys_j) is added to the score of token i for token j."""

    queries: Tensor  # [..., I, H]
    keys: Tensor  # [..., J, H]


class Heads:
    """A layer's four projections, and its rate of dropout on the attention weights."""

    def __init__(
        self, query: Tensor, key: Tensor, value: Tensor, output: Tensor, count: int, rate: float
    ) -> None:
        self.count, self.rate = count, rate
        self.query, self.key, self.value = map(self._aligned, (query, key, value))
        self.output = self._aligned(output.T).T

    def _aligned(self, weight: Tensor) -> Tensor:
        """Tensor cores are slow on a head width such as 171, and zero rows change no result."""
        spare = -(len(weight) // self.count) % 16
        if not (spare and weight.is_cuda):
            return weight
        return F.pad(weight.unflatten(0, (self.count, -1)), (0, 0, 0, spare)).flatten(0, 1)

    def project(self, x: Tensor, weight: Tensor) -> Tensor:
        """[..., D] -> [..., H, E]"""
        return linear(x, weight).unflatten(-1, (self.count, -1))

    def split(self, x: Tensor) -> list[Tensor]:
        """[..., D] -> queries, keys and values [..., H, E]"""
        return [self.project(x, weight) for weight in (self.query, self.key, self.value)]

    def join(self, attended: Tensor) -> Tensor:
        """[..., H, E] -> [..., D]"""
        return linear(attended.flatten(-2), self.output)


def recomputed(function: Callable[..., Tensor], *inputs: Any) -> Tensor:
    """`function(*inputs)`, whose intermediate values are made again in the backward pass and not kept."""
    return (
        checkpoint(function, *inputs, use_reentrant=False) if torch.is_grad_enabled() else function(*inputs)
    )


@cache
def _can_fuse() -> bool:
    """Triton builds its launcher with a C compiler."""
    return find_spec("triton") is not None and any(map(shutil.which, ("gcc", "clang")))


def attend(
    q: Tensor,  # [G, I, H, E], already scaled
    k: Tensor,  # [G, J, H, E]
    v: Tensor,  # [G, J, H, E]
    bias: Bias | None,
    valid: Tensor | None,  # [G, J]
    rate: float,
) -> Tensor:  # [G, I, H, E]
    """dropout(softmax(q k + bias)) v"""
    u, w = bias or (None, None)
    sets, queries, heads, width = q.shape
    keys, device = k.shape[1], q.device.type
    mask = None if valid is None else torch.where(valid, 0.0, MASKED)[..., None].expand(-1, -1, heads)
    if q.is_cuda and q.dtype == torch.bfloat16 and width <= FUSED_MAX_WIDTH and _can_fuse():
        from vog.model.kernels.fused import fused_attention

        return fused_attention(q, k, v, u, w, mask, rate)

    by_head = [None if x is None else x.transpose(1, 2).contiguous() for x in (q, k, v, u, w, mask)]
    if queries * keys <= WHOLE_SCORES[device]:
        return _block(*by_head, rate).transpose(1, 2)  # type: ignore[call-arg, arg-type]

    # A CPU takes one head at a time, whose blocks stay in its cache. A GPU needs all at once to be busy.
    parts = sets * heads if device == "cpu" else 1
    rows = max(1, BLOCK_SCORES[device] * parts // (sets * heads * keys))
    cut = [[None] * parts if x is None else x.flatten(0, 1).unbind() if parts > 1 else [x] for x in by_head]
    blocks = [_in_blocks(*part, rate, rows) for part in zip(*cut, strict=True)]  # type: ignore[call-arg, arg-type]
    return torch.stack(blocks).view(sets, heads, queries, -1).transpose(1, 2)


def _in_blocks(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    u: Tensor | None,
    w: Tensor | None,
    mask: Tensor | None,
    rate: float,
    rows: int,
) -> Tensor:
    """`_block` for a few queries at a time, whose scores are made again in the backward pass."""
    blocks = []
    for start in range(0, q.shape[-2], rows):
        some = slice(start, start + rows)
        inputs = q[..., some, :], k, v, None if u is None else u[..., some], w, mask, rate
        blocks.append(recomputed(_block, *inputs))
    return torch.cat(blocks, -2)


def _block(
    q: Tensor, k: Tensor, v: Tensor, u: Tensor | None, w: Tensor | None, mask: Tensor | None, rate: float
) -> Tensor:
    """q [..., I, E], k and v [..., J, E], u [..., I], w and mask [..., J] -> [..., I, E]"""
    scores = linear(q, k) if k.ndim == 2 else q @ k.mT
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    if u is not None and w is not None:
        scores += (u[..., :, None] + -w[..., None, :]).relu_()
    if mask is not None:
        scores += mask[..., None, :]
    weights = dropout(scores.softmax(-1).to(v.dtype), rate)
    return linear(weights, v.T) if v.ndim == 2 else weights @ v
