"""The shipped model: which box each thing is, whether it is there, and whether a frame shows the clause.

Axes: B queries, C clips, F frames, P proposals, T things, R scored roles.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vog.config import ModelConfig
from vog.data.schema import Layout
from vog.data.things import LACKED, ThingBatch
from vog.model.detections import phrase_width
from vog.model.grounder import Logits
from vog.model.relations.evidence import ABSENT, Candidates, find_candidates, geometry
from vog.model.relations.fit import Fit
from vog.model.relations.loss import choice_loss, presence_loss
from vog.model.relations.network import Network

ALONE, PRESENCE = 0.3, 0.5  # their weights in the loss
NAMED = 2.5  # the log odds that a thing is there, if all that is known is that a sentence names it
CLOSE_UP = 2.0  # logits by which a region fits a true sentence less than its whole frame does
BARELY = 0.5  # the most that the region can make of the logit, since frames tell actions apart better
WITHOUT = 8.0  # the logits that a box loses for holding what it is said to lack


class Answer(NamedTuple):
    """All are logits."""

    regions: Tensor  # [T, C, F, P] that a proposal is the thing
    present: Tensor  # [T, C, F] that the thing is in the frame
    fits: Tensor  # [B, C, F] that the frame shows the clause


def both(first: Tensor, second: Tensor) -> Tensor:
    """The logit that two independent events both happen."""
    return -torch.stack(torch.broadcast_tensors(-first, -second, -first - second)).logsumexp(0)


def _without(logits: Tensor, present: Tensor, found: Candidates, pairs: Tensor) -> Tensor:
    """For "without glasses", which captions say too seldom for it to be learned."""
    owner, lacked, _ = pairs[:, pairs[2] == LACKED]
    inside = geometry(found.boxes[owner], found.boxes[lacked])[..., 2]  # the share of the lacked thing's box
    chances = logits[lacked].softmax(-1) * present[lacked, :, None].sigmoid()
    return logits.index_add(0, owner, (inside * chances[..., None, :]).sum(-1).float(), alpha=-WITHOUT)


def _spread(logits: Tensor, found: Candidates) -> Tensor:
    """To all proposals. Those that were no candidates keep the detector's order, below the candidates."""
    gains = torch.where(found.real, logits - found.prior, 0)
    usual = gains.sum(-1, keepdim=True) / found.real.sum(-1, keepdim=True).clamp_min(1)
    rest = torch.minimum(found.priors + usual, logits.amax(-1, keepdim=True) - 1)
    return torch.where(found.priors > ABSENT, rest, ABSENT).scatter(-1, found.chosen, logits)


class RelationsModel(nn.Module):
    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        super().__init__()
        self.candidates = config.relations.candidates
        self.network = Network(config.relations, phrase_width(layout), layout.segment_width)
        self.fit = Fit(config.bank, layout.segment_width)

    def answer(self, batch: ThingBatch) -> Answer:
        found = find_candidates(batch, self.candidates)
        _, logits, present = self.network(batch, found)
        logits = _without(logits, present + NAMED, found, batch.pairs)
        parts = _spread(logits, found), present + NAMED, self._fits(batch, found, logits)
        return Answer(*(part.unflatten(1, batch.valid.shape[1:3]) for part in parts))

    def _fits(self, batch: ThingBatch, found: Candidates, logits: Tensor) -> Tensor:
        """[B, G]. A busy frame may resemble no sentence, so the view of its subject can speak for it."""
        first = batch.owners[1] == 0  # of each sentence's things
        looks = found.features[first][..., : batch.segments.shape[-1]].float()
        subjects = (logits[first].softmax(-1)[..., None] * looks).sum(-2)
        frames, close = (
            self.fit(x, batch.clauses, batch.lengths) for x in (batch.segments.flatten(1, 2), subjects)
        )
        return torch.maximum(frames, (close + CLOSE_UP).clamp_max(BARELY))

    def forward(self, batch: ThingBatch) -> Logits:
        """As the paper's model answers: a role has the best logit of the things that it points at."""
        regions, _, fits = self.answer(batch)
        role, thing = batch.pointers.nonzero().T
        roles = regions.new_full((len(batch.pointers), *regions.shape[1:]), ABSENT)
        roles.scatter_reduce_(0, role.view(-1, 1, 1, 1).expand_as(regions[thing]), regions[thing], "amax")
        return Logits(roles, fits.mean(-1) if batch.strategy == "sep" else None)

    def loss(self, batch: ThingBatch) -> Tensor:
        found = find_candidates(batch, self.candidates)
        alone, together, present = self.network(batch, found)
        return (
            choice_loss(together, found, batch)
            + ALONE * choice_loss(alone, found, batch)
            + PRESENCE * presence_loss(present, batch)
        )
