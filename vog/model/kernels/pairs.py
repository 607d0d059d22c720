"""Work on the [object | role] pairs of a frame, without making more of them than are needed.

A tensor of pairs is [B, T, K, N, ...]. With only the scored roles, it is [R, T, 1, N, ...].
"""

from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vog.model.kernels.attention import Bias, Heads, attend, recomputed
from vog.model.kernels.products import linear, take

BLOCK_PROPOSALS = 400  # of a query, that a CPU takes at a time from a video of more than four times as many
KEPT_PROPOSALS = 1 << 13  # with more in a batch, or more layers, the backward pass makes the pairs again


class Pairs(NamedTuple):
    """Every object beside every role of its query, as yet apart."""

    objects: Tensor  # [B, T, N, D]
    roles: Tensor  # [B, K, D]

    def halves(self, weight: Tensor) -> tuple[Tensor, ...]:
        """The columns of a linear layer that meet the object, and those that meet the role."""
        return weight.split([self.objects.shape[-1], self.roles.shape[-1]], 1)


class _Selection:
    """Picks out the roles whose pairs are wanted: those in `scored` [2, R], or else all."""

    def __init__(self, scored: Tensor | None, slots: int) -> None:
        self.query = None if scored is None else scored[0]
        self.flat = None if scored is None else scored[0] * slots + scored[1]
        self.slots = slots if scored is None else 1

    def queries(self, x: Tensor) -> Tensor:
        """[B, ...] -> [R or B, ...]"""
        return x if self.query is None else take(x, self.query)

    def roles(self, x: Tensor) -> Tensor:
        """[B, K, ...] -> [R, 1, ...] or as it is"""
        return x if self.flat is None else take(x.flatten(0, 1), self.flat)[:, None]

    def frames(self, x: Tensor, copies: int = 1) -> Tensor:
        """[B, T, N, ...] -> [G, copies * N, ...], with a set for each frame"""
        x = self.queries(x).flatten(0, 1)
        return x if copies == 1 else torch.cat([x] * copies, 1)

    def bias(self, bias: Bias | None, key_slots: int) -> Bias | None:
        return bias and Bias(self.frames(bias.queries, self.slots), self.frames(bias.keys, key_slots))


def linear_of_pairs(layer: nn.Linear, pairs: Pairs, scored: Tensor) -> Tensor:
    """[R, T, N, D]: a linear layer of a pair is the sum of one of its object and one of its role."""
    chosen, (of_objects, of_roles) = _Selection(scored, pairs.roles.shape[1]), pairs.halves(layer.weight)
    roles = linear(chosen.roles(pairs.roles), of_roles, layer.bias)
    return chosen.queries(linear(pairs.objects, of_objects)) + roles[:, None]


def attend_pairs(
    pairs: Pairs | Tensor,
    heads: Heads,
    bias: Bias | None,  # [B, T, N, H]
    valid: Tensor | None,  # [B, T, N]: the objects that may be attended to
    role_keys: Tensor,  # [B, K]: and the roles
    scored: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The pairs of the `scored` roles, or of all, and what each gathers from all pairs of its frame."""
    chosen = _Selection(scored, role_keys.shape[1])
    if isinstance(pairs, Pairs):
        return _factorised(pairs, heads, bias, valid, role_keys, chosen)
    k, v = (chosen.frames(heads.project(pairs, weight).flatten(2, 3)) for weight in (heads.key, heads.value))
    keys = role_keys[:, None, :, None].expand(pairs.shape[:4])
    keys = keys if valid is None else keys & valid[:, :, None]
    pairs = chosen.roles(pairs.transpose(1, 2)).transpose(1, 2)
    q = heads.project(pairs, heads.query).flatten(0, 1).flatten(1, 2)
    terms = chosen.bias(bias, role_keys.shape[1]), chosen.frames(keys.flatten(2, 3))
    return pairs, heads.join(attend(q, k, v, *terms, heads.rate)).view(pairs.shape)


def _factorised(
    pairs: Pairs, heads: Heads, bias: Bias | None, valid: Tensor | None, role_keys: Tensor, chosen: _Selection
) -> tuple[Tensor, Tensor]:
    """A pair's key and value are sums of an object's and a role's, so the softmax over pairs is a softmax
    over objects times one over roles, and attention is the sum of the two attentions."""
    halves = [pairs.halves(weight) for weight in (heads.query, heads.key, heads.value)]
    q, k, v = (chosen.queries(heads.project(pairs.objects, half)) for half, _ in halves)
    role_q, role_k, role_v = (heads.project(pairs.roles, half) for _, half in halves)  # [B, K, H, E]
    q = q[:, :, None] + chosen.roles(role_q)[:, None, :, None]

    terms = chosen.bias(bias, 1), None if valid is None else chosen.frames(valid)
    from_objects = attend(q.flatten(0, 1).flatten(1, 2), k.flatten(0, 1), v.flatten(0, 1), *terms, heads.rate)
    role_k, role_v, role_keys = map(chosen.queries, (role_k, role_v, role_keys))
    from_roles = attend(q.flatten(1, 3), role_k, role_v, None, role_keys, heads.rate)

    parts = chosen.queries(pairs.objects)[:, :, None], chosen.roles(pairs.roles)[:, None, :, None]
    made = torch.cat([part.expand(*q.shape[:4], -1) for part in parts], -1)
    return made, heads.join(from_objects.reshape(q.shape) + from_roles.reshape(q.shape))


def frame_by_frame(
    score: Callable[..., Tensor], depth: int, objects: Tensor, positions: Tensor, valid: Tensor | None
) -> Tensor:
    """`score(objects, positions, valid)`, for a `score` under which the frames [B, T, ...] are independent.

    A CPU takes a large video a few frames at a time, which stay in its cache. `depth` is its layers.
    """
    frames = max(1, BLOCK_PROPOSALS // objects.shape[2])
    if not objects.is_cpu or objects.shape[1] <= 4 * frames:
        return score(objects, positions, valid)
    masks = repeat(None) if valid is None else valid.split(frames, 1)
    blocks = zip(objects.split(frames, 1), positions.split(frames, 1), masks, strict=False)
    keeps = depth <= 1 and objects.shape[:3].numel() <= KEPT_PROPOSALS
    return torch.cat([score(*block) if keeps else recomputed(score, *block) for block in blocks], 1)
