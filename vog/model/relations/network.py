"""Which box is each thing? The candidates of all things attend to each other, biased by where they are.

This is the paper's model on a sentence's things. With no layers it is ImgGrnd. If a thing's candidates see
only each other, that is VidGrnd's object transformer. If they also see those of the other things, through
the words that join them, that is VOGNet's multi-modal transformer.

Axes: T things, G frames of a group, M candidates, N pairs of things, H heads, W width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.config import RelationsConfig
from vog.data.schema import Layout
from vog.data.things import ITSELF, KINDS, TRAITS, ThingBatch
from vog.errors import UserError
from vog.model.detections import phrase_width
from vog.model.relations.evidence import ABSENT, CLUES, GEOMETRY, Candidates, clues, geometry

PLACES = 24  # features of where one box is from another
SIDE = 12.0  # logits across the picture, for "on the left"


def _mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, outputs))


def _scaled(texts: Tensor) -> Tensor:
    return texts.float() * texts.shape[-1] ** 0.5


class ThingLogits(NamedTuple):
    alone: Tensor  # [T, G, M] logits of each candidate by itself
    together: Tensor  # [T, G, M] and after the layers
    present: Tensor  # [T, G] the log of how much likelier the frame is if the thing is in it


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.relation = nn.Linear(width, heads * PLACES + 2 * width)
        self.message = nn.Linear(width + heads * (1 + GEOMETRY), width)
        self.update = nn.Sequential(nn.LayerNorm(width), _mlp(width, 2 * width, width))

    def forward(
        self, x: Tensor, belief: Tensor, pairs: Tensor, relations: Tensor, offsets: Tensor, places: Tensor
    ) -> Tensor:
        """`x` [T, G, M, W] has the log `belief` [T, G, M].

        By pair: `relations` [N, W], `offsets` [N, G, M, M, GEOMETRY] and `places` [N, G, M, M, PLACES].
        """
        first, second, _ = pairs
        width, frames, most = x.shape[-1], *x.shape[1:3]
        wanted, gate, shift = self.relation(relations).split([self.heads * PLACES, width, width], -1)
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5)
        q = q.index_select(0, first)  # [N, G, H, M, W / H]
        k, v = k.index_select(0, second), v.index_select(0, second)
        # The relative position encoding (paper eq. 5), which here depends on the words that join the pair.
        bias = wanted.unflatten(1, (self.heads, -1)) @ places.flatten(1, 3).mT
        bias = bias.unflatten(2, (frames, most, most)).transpose(1, 2)
        scores = q @ k.mT * q.shape[-1] ** -0.5 + bias + belief[second][:, :, None, None]  # [N, G, H, M, M]
        # How well the other thing can be placed at all, if this candidate is right.
        support = scores.logsumexp(-1, keepdim=True)
        attention = (scores - support).exp().to(v.dtype)
        heard = torch.cat([attention @ v, support], -1).transpose(2, 3).flatten(3)
        seen = (attention.transpose(2, 3) @ offsets).flatten(3)
        messages = self.message(torch.cat([heard, seen], -1))
        messages = F.gelu(torch.addcmul(shift[:, None, None], messages, 1 + gate[:, None, None]))
        x = x.index_add(0, first, messages.to(x.dtype), alpha=0.5)
        return x + self.update(x)


class Network(nn.Module):
    def __init__(self, config: RelationsConfig, layout: Layout) -> None:
        super().__init__()
        self.config, width = config, config.width
        if width % config.heads:
            raise UserError(f"model.relations.width={width} must be a multiple of its {config.heads} heads.")
        self.drop = nn.Dropout(config.dropout)
        self.region = nn.Linear(layout.proposal_width - 2, 2 * width)
        self.text = nn.Linear(2 * (phrase_width(layout) + layout.segment_width), 2 * width)
        self.traits, self.clues = nn.Linear(TRAITS, width), nn.Linear(CLUES, 2 * width)
        self.combine = nn.Sequential(nn.LayerNorm(width), _mlp(width, 2 * width, width))
        self.kinds, self.link = nn.Embedding(KINDS, 2 * width), nn.Linear(phrase_width(layout), width)
        self.relation = _mlp(3 * width, width, width)
        self.places = nn.Linear(GEOMETRY, PLACES)
        self.layers = nn.ModuleList(Layer(width, config.heads) for _ in range(config.layers))
        self.classifier = nn.Sequential(nn.LayerNorm(width), logit := nn.Linear(width, 1))
        self.presence = _mlp(width + 6, width, 1)
        nn.init.zeros_(logit.weight)  # so training starts from the detector's own score

    def forward(self, batch: ThingBatch, found: Candidates) -> ThingLogits:
        aspects = batch.aspects[batch.owners[0]].repeat_interleave(batch.valid.shape[2], 1)
        texts = torch.cat([_scaled(batch.named).flatten(1), _scaled(batch.described).flatten(1)], 1)
        things, sought = self.text(self.drop(texts)).chunk(2, -1)  # [T, W]
        things = things + self.traits(batch.traits)
        regions, offered = self.drop(self.region(found.features[..., :-2].to(things.dtype))).chunk(2, -1)
        hints, weighed = self.clues(clues(found, aspects)).chunk(2, -1)
        x = (
            hints + 0.3 * regions + things[:, None, None] + (weighed + offered) * sought[:, None, None]
        ).float()
        x = x + self.combine(x)

        x1, y1, x2, y2 = found.boxes.unbind(-1)
        towards = torch.stack([x1 + x2 - 1, y1 + y2 - 1, -(x1 + x2 - 1).abs()], -1) / 2
        told = SIDE * (towards * batch.sides[:, None, None]).sum(-1)
        start = found.prior + told - told.masked_fill(~found.real, -SIDE).amax(-1, keepdim=True)

        def judge(x: Tensor) -> Tensor:
            return torch.where(found.real, start + 3 * self.classifier(x)[..., 0].float(), ABSENT)

        heard = batch.pairs[2] < KINDS if self.config.across else batch.pairs[2] == ITSELF
        first, second, kind = pairs = batch.pairs[:, heard]
        # "in" means one thing from the man and another from the hat.
        kinds, turn = self.kinds(kind).chunk(2, -1)
        links = kinds + turn * self.link(self.drop(_scaled(batch.links[heard])))
        relations = self.relation(torch.cat([things[first], things[second], links], -1))
        offsets = geometry(found.boxes[first], found.boxes[second]).to(things.dtype)
        places = self.places(offsets).relu()
        logits = alone = judge(x)
        present = self._presence(batch, found, x, alone)
        for layer in self.layers:
            x = layer(x, logits.log_softmax(-1), pairs, relations, offsets, places)
            logits = judge(x)
        return ThingLogits(alone, logits, present)

    def _presence(self, batch: ThingBatch, found: Candidates, x: Tensor, logits: Tensor) -> Tensor:
        """Judged before the layers, so that one thing cannot vouch for another."""
        likeliest = (logits.detach().softmax(-1)[..., None, :] @ F.layer_norm(x, x.shape[-1:]))[..., 0, :]
        scores = found.scores.masked_fill(~found.real[..., None], ABSENT).amax(2)
        scene = torch.stack([found.in_scene / 3, (found.in_scene - found.likeness[..., 0].mean(2)) / 3], -1)
        present = self.presence(torch.cat([likeliest, scores, scene], -1))[..., 0].float()
        return torch.where(found.real.any(2), present + scores[..., 0] + scene[..., 0], ABSENT)
