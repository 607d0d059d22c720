"""Dropout."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_MASK_WINDOW = 1 << 20


@cache
def _mask_pool(rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(2 * _MASK_WINDOW, generator=torch.Generator().manual_seed(0)) >= rate
    return kept.to(dtype) / (1 - rate)


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pool: Tensor, starts: list[int]) -> Tensor:
        ctx.pool, ctx.starts = pool, starts
        out = x.new_empty(x.shape)
        parts = zip(x.reshape(-1).split(_MASK_WINDOW), out.view(-1).split(_MASK_WINDOW), starts, strict=True)
        for part, result, start in parts:
            torch.mul(part, pool[start : start + len(part)], out=result)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(grads[0], ctx.pool, ctx.starts), None, None


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, drawing a mask costs far more than applying it, so masks are random windows of a pool."""
    if rate == 0:
        return x
    if not x.is_cpu:
        return F.dropout(x, rate)
    starts = torch.randint(_MASK_WINDOW, (-(-x.numel() // _MASK_WINDOW),)).tolist()
    return _Masked.apply(x, _mask_pool(rate, x.dtype), starts)
