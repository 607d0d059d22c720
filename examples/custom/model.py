"""A model of your own: each role is compared with each proposal, by a dot product."""

import torch
from torch import Tensor, nn

from vog.config import ModelConfig
from vog.data.batch import Batch
from vog.data.schema import Layout
from vog.model.grounder import Logits, RoleEncoder


class DotProduct(nn.Module):
    def __init__(self, config: ModelConfig, words: int, layout: Layout, verb_score: bool, width: int = 64):
        super().__init__()
        self.language = RoleEncoder(config, words)
        self.role = nn.Linear(config.role_width, width)
        self.proposal = nn.Sequential(
            nn.Linear(layout.proposal_width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, batch: Batch) -> Logits:
        query, slot = batch.scored
        roles: Tensor = self.role(self.language(batch)[0][query, slot])  # [R, width]
        proposals = self.proposal(batch.features.float())  # [B, C, F, P, width]
        return Logits(torch.einsum("rw,rcfpw->rcfp", roles, proposals[query]), verbs=None)
