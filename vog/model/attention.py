"""Attention with the relative position bias (paper eq. 4), in memory that is linear in the tokens.

The position encoding is one linear layer and a ReLU, so the bias between tokens i and j is
relu(u_i - w_j) for two numbers per token and head, and no table of pairs has to be kept.

Axes: G sets of tokens that attend among themselves, M queries, N keys, H heads, E head width.
"""

import shutil
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from vog.model.ops import dropout, linear, recomputed

MASKED = -1e9  # finite, so that a set with no real token gives no NaN
WHOLE_SCORES = {"cpu": 1 << 17, "cuda": 1 << 20}  # up to this many scores a head, all are kept
BLOCK_SCORES = {"cpu": 1 << 21, "cuda": 1 << 25}  # otherwise they are made in blocks of this size
FUSED_MAX_WIDTH = 256


@cache
def _can_fuse() -> bool:
    """Triton builds its launcher with a C compiler."""
    return find_spec("triton") is not None and any(map(shutil.which, ("gcc", "clang")))


def attend(
    q: Tensor,  # [G, M, H, E], already scaled
    k: Tensor,  # [G, N, H, E]
    v: Tensor,  # [G, N, H, E]
    u: Tensor | None,  # [G, M, H], already scaled
    w: Tensor | None,  # [G, N, H]
    valid: Tensor | None,  # [G, N]
    rate: float,
) -> Tensor:  # [G, M, H, E]
    sets, queries, heads, width = q.shape
    keys, device = k.shape[1], q.device.type
    mask = None if valid is None else torch.where(valid, 0.0, MASKED)[..., None].expand(-1, -1, heads)
    if q.is_cuda and q.dtype == torch.bfloat16 and width <= FUSED_MAX_WIDTH and _can_fuse():
        from vog.model.fused import fused_attention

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
    """q [..., M, E], k and v [..., N, E], u [..., M], w and mask [..., N] -> [..., M, E]"""
    scores = linear(q, k) if k.ndim == 2 else q @ k.mT
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    if u is not None and w is not None:
        scores += (u[..., :, None] + -w[..., None, :]).relu_()
    if mask is not None:
        scores += mask[..., None, :]
    weights = dropout(scores.softmax(-1).to(v.dtype), rate)
    return linear(weights, v.T) if v.ndim == 2 else weights @ v
