"""The paper's equations written out literally, on a Grounder's weights and with none of its kernels.

It makes every [object | role] pair, padded slots too, and the whole table of position differences.
Tests hold the Grounder to it, and benchmarks take it as their baseline.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from vog.data.batch import Batch
from vog.data.strategies import is_joined, to_clips, to_frames, to_scenes
from vog.model.grounder import Classifier, Grounder, Logits, Transformer
from vog.model.kernels import MASKED
from vog.model.rotary import RADIANS, Rotary


def _apply(layer: nn.Module, x: Tensor) -> Tensor:
    """torch's own linear layer, in place of the tuned one."""
    assert isinstance(layer, nn.Linear)
    return F.linear(x, layer.weight, layer.bias)


def _classify(classifier: Classifier, x: Tensor) -> Tensor:
    return _apply(classifier.logit, _apply(classifier.hidden, x).relu()).squeeze(-1)


def _as_seen(x: Tensor, offsets: Tensor, rotary: Rotary) -> Tensor:
    """Keys or values [G, H, J, E] as each token sees them [G, H, I, J, E]: turned by the boxes' offset."""
    x1, y1, x2, y2, time = (-offsets).unbind(-1)
    places = torch.stack([(x1 + x2) / 2, (y1 + y2) / 2, time], -1)
    angles = RADIANS * torch.einsum("gijc,che->ghije", places, rotary.frequencies)
    half = angles.shape[-1]
    a, b, rest = x[:, :, None].expand(*angles.shape[:4], -1).tensor_split([half, 2 * half], -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos(), rest], -1)


def _transformer(
    module: Transformer, x: Tensor, positions: Tensor, valid: Tensor, rotary: Rotary | None = None
) -> Tensor:
    """Tokens [G, I, D] at `positions` [G, I, 5], of which the `valid` [G, I] are attended to."""
    offsets = positions[:, :, None] - positions[:, None]  # [G, I, J, 5]
    bias = 0.0 if module.position is None else module.position(offsets).relu().permute(0, 3, 1, 2)
    for layer in module.layers:
        rate = layer.rate * layer.training
        q, k, v = (
            projection(x).unflatten(-1, (layer.head_count, -1)).transpose(1, 2)
            for projection in (layer.query, layer.key, layer.value)
        )
        if rotary is None:
            products = q @ k.mT
        else:
            products = ((q + 1)[:, :, :, None] * _as_seen(k + 1, offsets, rotary)).sum(-1)
        scores = ((products + bias) / layer.head_width**0.5).masked_fill(~valid[:, None, None], MASKED)
        weights = F.dropout(scores.softmax(-1), rate)
        attended = (
            weights @ v if rotary is None else (weights[..., None] * _as_seen(v, offsets, rotary)).sum(3)
        )
        x = layer.attention_norm(x + F.dropout(layer.output(attended.transpose(1, 2).flatten(2)), rate))
        update = _apply(layer.feed_forward[2], _apply(layer.feed_forward[0], x).relu())
        x = layer.feed_forward_norm(x + F.dropout(update, rate))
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
        roles = _apply(language.role, words[batch.spans].flatten(2)).relu()
        if language.names is not None:
            roles = roles + 4 * language.names[batch.role_names]
        roles = roles * batch.role_present[..., None]
        if model.prior is not None:  # it has no quick form, so it is its own reference
            roles = roles + model.prior.roles(batch)

        proposals = _apply(model.proposal, batch.features.to(dtype)).relu()
        segments = _apply(model.segment, batch.segments.to(dtype)).relu()
        objects = torch.cat([proposals, segments[:, :, :, None].expand(*proposals.shape[:4], -1)], -1)
        valid = torch.ones_like(objects[..., 0], dtype=torch.bool) if batch.valid is None else batch.valid
        objects, positions, valid = (to_frames(x, strategy) for x in (objects, batch.positions, valid))
        if model.objects is not None:
            scenes = (to_scenes(x, strategy, clips) for x in (objects, positions, valid))
            objects = _transformer(model.objects, *scenes, rotary=model.objects.rotary).view(objects.shape)  # type: ignore[misc, arg-type]

        shape = (*objects.shape[:2], roles.shape[1], objects.shape[2], -1)  # [B, T, K, N, ...]
        pairs = torch.cat([objects[:, :, None].expand(shape), roles[:, None, :, None].expand(shape)], -1)
        if model.multimodal is not None:
            keys = valid[:, :, None] & batch.role_keys[:, None, :, None]
            frames = (
                x.flatten(0, 1).flatten(1, 2) for x in (pairs, positions[:, :, None].expand(shape), keys)
            )
            pairs = _transformer(model.multimodal, *frames).view(shape)  # type: ignore[arg-type]

        query, slot = batch.scored
        logits = to_clips(_classify(model.classifier, pairs)[query, :, slot], strategy, clips)
        if model.prior is not None:
            logits = logits + model.prior(batch)
        if model.verb is None or is_joined(strategy):
            return Logits(logits, None)
        (first, last), width = batch.ends.unbind(1), language.lstm.hidden_size
        sentence = _apply(language.word, torch.cat([states[last, :width], states[first, width:]], -1)).relu()
        seen = torch.cat([sentence[:, None].expand(-1, clips, -1), segments.mean(2)], -1)
        return Logits(logits, _classify(model.verb, seen))
