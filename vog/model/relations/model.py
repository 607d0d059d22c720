"""The shipped model: which box each thing is, whether it is there, and whether a frame shows the clause.

Axes: B queries, C clips, F frames, P proposals, T things, R scored roles.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vog.config import ModelConfig
from vog.data.schema import Layout
from vog.data.things import LACKED, ThingBatch
from vog.model.detections import motion_width
from vog.model.grounder import Logits
from vog.model.relations.evidence import ABSENT, Candidates, find_candidates, geometry
from vog.model.relations.fit import MOMENT, Fit, seen_by
from vog.model.relations.loss import choice_loss, presence_loss
from vog.model.relations.network import Network

ALONE, PRESENCE = 0.3, 0.5  # their weights in the loss
NAMED = 2.25  # the log odds that a thing is there, if all that is known is that a sentence names it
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
        self.network = Network(config.relations, layout)
        self.fit = Fit(config.bank, layout.segment_width, motion_width(layout))

    def answer(self, batch: ThingBatch) -> Answer:
        found = find_candidates(batch, self.candidates)
        _, logits, present = self.network(batch, found)
        seen = seen_by(batch, found)
        present = present + NAMED + MOMENT * self.fit.moves(seen)[batch.owners[0]]
        logits = _without(logits, present, found, batch.pairs)
        parts = _spread(logits, found), present, self.fit(seen, batch.clauses, batch.lengths)
        return Answer(*(part.unflatten(1, batch.valid.shape[1:3]) for part in parts))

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
