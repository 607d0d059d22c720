"""A frozen linear layer, in the quickest arithmetic that the device has. T is tokens, I inputs, O outputs."""

from collections.abc import Callable
from functools import cache, reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from vog.device import has_gpu

Product = Callable[[Tensor], Tensor]
WEIGHT_LEVELS = 63  # seven bits, since AVX2 adds pairs of byte products in 16 bits
SPREAD = 64


def best_device() -> torch.device:
    return torch.device("cuda" if has_gpu() else "cpu")


@cache
def _quick_floats() -> torch.dtype:
    """The CPU's quickest type for products that bytes are too coarse for."""
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool = False, quick: bool = False) -> Tensor:
    """Queries, keys and values, each [B, H, T, width], to the queries' shape."""
    if quick and not causal and q.is_cpu and _quick_floats() == torch.bfloat16:
        # Spelled out, since torch's fused kernel gains nothing from bf16 here.
        q, k, v = q.bfloat16(), k.bfloat16(), v.bfloat16()
        return ((q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v).float()
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


def product(weight: Tensor, bias: Tensor, device: torch.device, quick: bool, spiky: bool) -> Product:
    """From fp32 [..., I] to fp32 [..., O]. Unless `quick`, it is computed in fp32 too.

    `spiky` says that a few inputs dwarf the rest, as they do inside a transformer's MLP.
    """
    weight, bias = weight.to(device), bias.to(device)
    if quick and device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        weight, bias = weight.bfloat16(), bias.bfloat16()
    elif quick and device.type == "cpu" and torch.cpu.get_capabilities().get("avx2"):
        if not spiky or weight.shape[1] % SPREAD:
            return _Int8(weight, bias)
        rotated = _Int8(_spread(weight, torch.float32), bias)
        return lambda x: rotated(_spread(x, _quick_floats()))
    return lambda x: F.linear(x.to(weight.dtype), weight, bias).float()


@cache
def _hadamard() -> Tensor:
    return reduce(torch.kron, [torch.tensor([[1.0, 1], [1, -1]])] * (SPREAD.bit_length() - 1)) / SPREAD**0.5


def _spread(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rotates the last axis so that a spike is shared among its neighbours. Dot products stay the same."""
    return (x.reshape(-1, SPREAD).to(dtype) @ _hadamard().to(dtype)).float().view(x.shape)


class _Int8:
    """Each token is rounded on its own range, so a result does not depend on the rest of the batch."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.steps = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_min(1e-12) / WEIGHT_LEVELS  # [O]
        levels = (weight / self.steps[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.sums, self.bias = levels.sum(1) * self.steps, bias

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp_min_(1e-12) / 255  # [T, 1]
        # By way of int16, because torch has no quick cast from floats to bytes.
        levels = (rows * (1 / step)).add_(0.5 - low / step).to(torch.int16).to(torch.uint8)
        out = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.steps, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.bias, out, step, out=out).addcmul_(low, self.sums)
        return out.unflatten(0, x.shape[:-1])
