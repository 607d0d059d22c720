"""A few of torch's operations, made faster on a CPU or repeatable on a GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

# torch sends fp32 products to MKL, which is slower than oneDNN on AMD processors.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_MIN_WORK = 1 << 21  # multiply-adds below which its set-up costs more than it saves
_FEW_ROWS = 4
_MASK_WINDOW = 1 << 20


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and x.numel() * len(weight) >= _ONEDNN_MIN_WORK
        and not torch.is_autocast_enabled("cpu")
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[M, K] x [N, K] -> [M, N]"""
    if not weight.T.is_contiguous():
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


def _untransposed_product(x: Tensor, weight: Tensor) -> Tensor:
    """[M, K] x [K, N] -> [M, N]"""
    threads = torch.get_num_threads()
    if len(x) > _FEW_ROWS or len(weight) % threads or not weight.is_contiguous():
        return _product(x, weight.T)
    # oneDNN would copy the whole weight first. Here each thread reads its own part of it in place.
    return (x.unflatten(1, (threads, -1)).transpose(0, 1) @ weight.unflatten(0, (threads, -1))).sum(0)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        grad_weight = None
        if wants_weight:
            # The left factor is copied to be transposed, so make it the smaller one.
            flip = grad.numel() > x.numel() + weight.numel()
            grad_weight = _product(x.T, grad.T).T if flip else _product(grad.T, x.T)
        grad_x = _untransposed_product(grad, weight) if wants_x else None
        return grad_x, grad_weight, grad.sum(0) if wants_bias else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not _suits_onednn(x, weight):
        return F.linear(x, weight, bias)
    if x.ndim == 2:
        return _OneDnnLinear.apply(x, weight, bias)
    return _OneDnnLinear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def recomputed(function: Callable[..., Tensor], *inputs: Any) -> Tensor:
    """`function(*inputs)`, whose intermediate values are made again in the backward pass and not kept."""
    return (
        checkpoint(function, *inputs, use_reentrant=False) if torch.is_grad_enabled() else function(*inputs)
    )


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, index: Tensor) -> Tensor:
        ctx.index, ctx.rows = index, len(x)
        return x.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        taken = torch.arange(ctx.rows, device=ctx.index.device)[:, None] == ctx.index
        return torch.tensordot(taken.to(grads[0].dtype), grads[0], 1), None


def take(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]`. On a GPU torch adds up the gradients of a repeated row in any order, and in bf16."""
    return _Take.apply(x, index) if x.is_cuda and x.requires_grad else x.index_select(0, index)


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
