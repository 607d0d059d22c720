"""Linear layers that are quick on a CPU, and an indexing that is repeatable on a GPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# torch sends fp32 products to MKL, which is slower than oneDNN on AMD processors.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_MIN_WORK = 1 << 21  # multiply-adds below which its set-up costs more than it saves
_FEW_ROWS = 4


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_ONEDNN
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and x.numel() * len(weight) >= _ONEDNN_MIN_WORK
        and not torch.is_autocast_enabled("cpu")
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[rows, inputs] x [outputs, inputs] -> [rows, outputs]"""
    if not weight.T.is_contiguous():
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


def _untransposed_product(x: Tensor, weight: Tensor) -> Tensor:
    """[rows, inputs] x [inputs, outputs] -> [rows, outputs]"""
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
        if not torch.is_autocast_enabled(input.device.type):  # features are stored in fp16
            input = input.to(self.weight.dtype)
        return linear(input, self.weight, self.bias)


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
    flat = index.flatten()
    rows = _Take.apply(x, flat) if x.is_cuda and x.requires_grad else x.index_select(0, flat)
    return rows.view(*index.shape, *x.shape[1:])
