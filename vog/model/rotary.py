"""Attention that sees where one box is from another: a rotary position encoding.

The paper's bias can only favour a direction. Here each pair of a head's channels is turned by an angle that
is linear in a box's centre and time. A score then depends on the two boxes' offset and on what they hold,
and a gathered value tells from where it came. Only offsets matter, so the clips' joins stay unknown, and
there is no table of pairs, so memory stays linear.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vog.model.kernels import Bias, attend

RADIANS = 6.0  # across one clip, for a typical pair of channels


class Turns(NamedTuple):
    cos: Tensor  # [G, I, H, E // 2]
    sin: Tensor
    scale: float  # of the queries

    def __call__(self, x: Tensor, back: bool = False) -> Tensor:
        """[G, I, H, E]. Channels without a partner, or that pad a head, stay as they are."""
        half, sin = self.cos.shape[-1], -self.sin if back else self.sin
        a, b, rest = x.split([half, half, x.shape[-1] - 2 * half], -1)
        return torch.cat([a * self.cos - b * sin, a * sin + b * self.cos, rest], -1).to(x.dtype)

    def attend(
        self, q: Tensor, k: Tensor, v: Tensor, bias: Bias | None, valid: Tensor | None, rate: float
    ) -> Tensor:
        """`kernels.attend` on turned heads. The constants make near boxes score highest from the start."""
        return self(attend(self(q + self.scale), self(k + 1), self(v), bias, valid, rate), back=True)


class Rotary(nn.Module):
    def __init__(self, heads: int, head_width: int) -> None:
        super().__init__()
        self.scale = head_width**-0.5
        self.frequencies = nn.Parameter(torch.randn(3, heads, head_width // 2))

    def forward(self, positions: Tensor) -> Turns:
        """`positions` [G, I, 5] are x1, y1, x2, y2 and time."""
        places = torch.cat([(positions[..., :2] + positions[..., 2:4]) / 2, positions[..., 4:]], -1)
        # Not a matrix product, which autocast would round.
        angles = (places[..., None, None] * (RADIANS * self.frequencies)).sum(-3)
        return Turns(angles.cos(), angles.sin(), self.scale)
