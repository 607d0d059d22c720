"""The object transformer and the multi-modal transformer (paper 3.2 and 3.3).

Axes: B queries, T frames, N proposals of a frame, K role slots, R scored roles, H heads, E head width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.config import TransformerConfig
from vog.model.attention import attend
from vog.model.ops import Linear, dropout, linear, take
from vog.model.rotary import Rotary


class Layer(nn.Module):
    """A post-norm transformer layer, less the attention itself, which the two transformers arrange."""

    def __init__(self, width: int, heads: int, head_width: int, rate: float) -> None:
        super().__init__()
        self.heads, self.head_width, self._rate = heads, head_width, rate
        self.query, self.key, self.value = (nn.Linear(width, heads * head_width, bias=False) for _ in "qkv")
        self.output = nn.Linear(heads * head_width, width, bias=False)
        self.attention_norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(Linear(width, width // 2), nn.ReLU(), Linear(width // 2, width))
        self.feed_forward_norm = nn.LayerNorm(width)

    @property
    def rate(self) -> float:
        return self._rate * self.training

    def projections(self) -> list[Tensor]:
        """The weights [H * E, width] of queries (scaled), keys and values."""
        scaled = self.query.weight * self.head_width**-0.5
        return [self._aligned(weight) for weight in (scaled, self.key.weight, self.value.weight)]

    def project(self, x: Tensor, weight: Tensor) -> Tensor:
        """[..., width] -> [..., H, E]"""
        return linear(x, weight).unflatten(-1, (self.heads, -1))

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        """Tokens [..., width] and what their heads gathered [..., H, E] -> the layer's output."""
        update = linear(attended.flatten(-2), self._aligned(self.output.weight.T).T).view(x.shape)
        x = self.attention_norm(x + dropout(update, self.rate))
        return self.feed_forward_norm(x + dropout(self.feed_forward(x), self.rate))

    def _aligned(self, weight: Tensor) -> Tensor:
        """Tensor cores are slow on a head width such as 171, and zero rows change no result."""
        spare = -self.head_width % 16
        if not (spare and weight.is_cuda):
            return weight
        return F.pad(weight.unflatten(0, (self.heads, -1)), (0, 0, 0, spare)).flatten(0, 1)


class Transformer(nn.Module):
    def __init__(self, width: int, config: TransformerConfig) -> None:
        super().__init__()
        self.head_width = config.head_width or -(-width // config.heads)
        self.scale = self.head_width**-0.5
        self.layers = nn.ModuleList(
            Layer(width, config.heads, self.head_width, config.dropout) for _ in range(config.layers)
        )
        self.position = nn.Linear(5, config.heads) if config.relative_position else None

    def bias_terms(self, positions: Tensor) -> tuple[Tensor, Tensor] | tuple[None, None]:
        """[..., 5] -> u and w [..., H], such that relu(u_i - w_j) is the scaled bias of eq. 4."""
        if self.position is None:
            return None, None
        # Not a matrix product, which autocast would round: the bias is a small difference of these.
        w = (positions[..., None, :] * (self.position.weight * self.scale)).sum(-1)
        return w + self.position.bias * self.scale, w


class ObjectTransformer(Transformer):
    def __init__(self, width: int, config: TransformerConfig, rotary: bool) -> None:
        super().__init__(width, config)
        self.rotary = Rotary(config.heads, self.head_width) if rotary else None

    def forward(self, x: Tensor, positions: Tensor, valid: Tensor | None) -> Tensor:
        """All proposals of a scene attend to each other. Each argument is [scenes, proposals, ...]."""
        u, w = self.bias_terms(positions)
        turn = None if self.rotary is None else self.rotary(positions)
        layer: Layer
        for layer in self.layers:  # type: ignore[assignment]
            q, k, v = (layer.project(x, weight) for weight in layer.projections())
            if turn is None:
                attended = attend(q, k, v, u, w, valid, layer.rate)
            else:  # the constants make near boxes score highest from the first step
                attended = attend(turn(q + self.scale), turn(k + 1), turn(v), u, w, valid, layer.rate)
                attended = turn(attended, back=True)
            x = layer.finish(x, attended)
        return x


class MultiModalTransformer(Transformer):
    """Within each frame, every [proposal | role] pair attends to every other."""

    def forward(
        self,
        objects: Tensor,  # [B, T, N, object width]
        roles: Tensor,  # [B, K, role width]
        positions: Tensor,  # [B, T, N, 5]
        valid: Tensor | None,  # [B, T, N]
        role_keys: Tensor,  # [B, K]
        scored: Tensor,  # [2, R]
    ) -> Tensor:  # [R, T, N, width]
        u, w = self.bias_terms(positions)
        x = None  # [B, T, K, N, width], once the first layer has made the pairs differ from their parts
        layer: Layer
        for layer in self.layers:  # type: ignore[assignment]
            wanted = _Wanted(scored if layer is self.layers[-1] else None, roles.shape[1])
            if x is None:
                x = _first_layer(layer, wanted, objects, roles, u, w, valid, role_keys)
            else:
                x = _later_layer(layer, wanted, x, u, w, valid, role_keys)
        assert x is not None
        return x.squeeze(2)


class _Wanted:
    """The pairs that a layer must output, as [rows, T, k, N, ...].

    The last layer has a row per scored role, and k = 1. The others have a row per query, and k = K.
    """

    def __init__(self, scored: Tensor | None, slots: int) -> None:
        self.query = None if scored is None else scored[0]
        self.flat = None if scored is None else scored[0] * slots + scored[1]
        self.slots = slots if scored is None else 1

    def rows(self, x: Tensor) -> Tensor:
        """[B, ...] -> [rows, ...]"""
        return x if self.query is None else take(x, self.query)

    def roles(self, x: Tensor) -> Tensor:
        """[B, K, ...] -> [rows, k, ...]"""
        return x if self.flat is None else take(x.flatten(0, 1), self.flat)[:, None]

    def frames(self, x: Tensor | None, copies: int = 1) -> Tensor | None:
        """[B, T, N, ...] -> [rows * T, copies * N, ...]"""
        if x is None:
            return None
        x = self.rows(x).flatten(0, 1)
        return x if copies == 1 else torch.cat([x] * copies, 1)


def _first_layer(
    layer: Layer,
    wanted: _Wanted,
    objects: Tensor,
    roles: Tensor,
    u: Tensor | None,
    w: Tensor | None,
    valid: Tensor | None,
    role_keys: Tensor,
) -> Tensor:
    """A pair's key and value are sums of a proposal's and a role's, so the softmax over pairs is a
    softmax over proposals times one over roles, and attention is the sum of the two attentions."""
    halves = [weight.split([objects.shape[-1], roles.shape[-1]], 1) for weight in layer.projections()]
    q, k, v = (wanted.rows(layer.project(objects, half)) for half, _ in halves)  # [rows, T, N, H, E]
    role_q, role_k, role_v = (layer.project(roles, half) for _, half in halves)  # [B, K, H, E]
    q = q[:, :, None] + wanted.roles(role_q)[:, None, :, None]  # [rows, T, k, N, H, E]

    terms = wanted.frames(u, wanted.slots), wanted.frames(w), wanted.frames(valid)
    from_objects = attend(q.flatten(0, 1).flatten(1, 2), k.flatten(0, 1), v.flatten(0, 1), *terms, layer.rate)
    role_k, role_v, role_keys = map(wanted.rows, (role_k, role_v, role_keys))
    from_roles = attend(q.flatten(1, 3), role_k, role_v, None, None, role_keys, layer.rate)

    parts = wanted.rows(objects)[:, :, None], wanted.roles(roles)[:, None, :, None]
    pairs = torch.cat([part.expand(*q.shape[:4], -1) for part in parts], -1)
    return layer.finish(pairs, from_objects.reshape(q.shape) + from_roles.reshape(q.shape))


def _later_layer(
    layer: Layer,
    wanted: _Wanted,
    x: Tensor,
    u: Tensor | None,
    w: Tensor | None,
    valid: Tensor | None,
    role_keys: Tensor,
) -> Tensor:
    slots = x.shape[2]
    to_query, *to_key_and_value = layer.projections()
    k, v = (wanted.rows(layer.project(x, weight)).flatten(0, 1).flatten(1, 2) for weight in to_key_and_value)
    keys = role_keys[:, None, :, None].expand(x.shape[:4])
    keys = keys if valid is None else keys & valid[:, :, None]
    terms = wanted.frames(u, wanted.slots), wanted.frames(w, slots), wanted.frames(keys.flatten(2, 3))

    x = wanted.roles(x.transpose(1, 2)).transpose(1, 2)  # [rows, T, k, N, width]
    q = layer.project(x, to_query).flatten(0, 1).flatten(1, 2)
    return layer.finish(x, attend(q, k, v, *terms, layer.rate))
