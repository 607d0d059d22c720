"""The paper's equations written out literally, on a Grounder's weights.

It makes every [proposal | role] pair, padded slots too, and the N x N x 5 table of position differences.
Tests hold the Grounder to it, and benchmarks take it as their baseline.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from vog.data.batch import Batch
from vog.data.strategies import to_clips, to_frames, to_scenes
from vog.model.attention import MASKED
from vog.model.grounder import Grounder, Logits
from vog.model.transformer import Layer, Transformer


def _apply(layer: nn.Module, x: Tensor) -> Tensor:
    """torch's own linear layer, in place of the tuned one."""
    assert isinstance(layer, nn.Linear)
    return F.linear(x, layer.weight, layer.bias)


def _transformer(module: Transformer, x: Tensor, positions: Tensor, valid: Tensor) -> Tensor:
    """Tokens [G, N, width] at `positions` [G, N, 5], of which `valid` [G, N] are keys."""
    delta: Tensor | float = 0.0
    if module.position is not None:
        delta = module.position(positions[:, :, None] - positions[:, None]).relu().permute(0, 3, 1, 2)
    layer: Layer
    for layer in module.layers:  # type: ignore[assignment]
        q, k, v = (
            projection(x).unflatten(-1, (layer.heads, -1)).transpose(1, 2)
            for projection in (layer.query, layer.key, layer.value)
        )
        scores = ((q @ k.mT + delta) / layer.head_width**0.5).masked_fill(~valid[:, None, None], MASKED)
        attended = (F.dropout(scores.softmax(-1), layer.rate) @ v).transpose(1, 2).flatten(2)
        x = layer.attention_norm(x + F.dropout(layer.output(attended), layer.rate))
        update = _apply(layer.feed_forward[2], _apply(layer.feed_forward[0], x).relu())
        x = layer.feed_forward_norm(x + F.dropout(update, layer.rate))
    return x


class DenseGrounder(nn.Module):
    def __init__(self, model: Grounder) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Logits:
        model, language = self.model, self.model.language
        strategy, clips, dtype = batch.strategy, batch.features.shape[1], model.segment.weight.dtype

        rate = language.rate * self.training
        packed = PackedSequence(F.dropout(language.embedding(batch.words), rate), torch.tensor(batch.steps))
        states = language.lstm(packed)[0].data
        words = _apply(language.word, F.dropout(states, rate)).relu()
        roles = _apply(language.role, words[batch.spans].flatten(2)).relu() * batch.role_present[..., None]

        proposals = _apply(model.proposal, batch.features.to(dtype)).relu()
        segments = _apply(model.segment, batch.segments.to(dtype)).relu()
        objects = torch.cat([proposals, segments[:, :, :, None].expand(*proposals.shape[:4], -1)], -1)
        valid = torch.ones_like(objects[..., 0], dtype=torch.bool) if batch.valid is None else batch.valid
        objects, positions, valid = (to_frames(x, strategy) for x in (objects, batch.positions, valid))
        if model.objects is not None:
            scenes = (to_scenes(x, strategy, clips) for x in (objects, positions, valid))
            objects = _transformer(model.objects, *scenes).view(objects.shape)

        shape = (*objects.shape[:2], roles.shape[1], objects.shape[2], -1)  # [B, T, K, N, ...]
        pairs = torch.cat([objects[:, :, None].expand(shape), roles[:, None, :, None].expand(shape)], -1)
        if model.multimodal is not None:
            keys = valid[:, :, None] & batch.role_keys[:, None, :, None]
            frames = (
                x.flatten(0, 1).flatten(1, 2) for x in (pairs, positions[:, :, None].expand(shape), keys)
            )
            pairs = _transformer(model.multimodal, *frames).view(shape)

        logits = _apply(model.classifier.logit, _apply(model.classifier.hidden, pairs).relu()).squeeze(-1)
        query, slot = batch.scored
        return Logits(
            to_clips(logits[query, :, slot], strategy, clips), model.verb_logits(batch, states, segments)
        )
