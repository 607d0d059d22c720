"""The zero-shot grounder as a part of the model, for features of the open-vocabulary extractor.

Axes: B queries, C clips, F frames, P proposals, K role slots, R scored roles.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.data.batch import Batch
from vog.model.ops import Linear


class Prior(nn.Module):
    def __init__(self, proposal_width: int, segment_width: int, role_width: int) -> None:
        super().__init__()
        self.text = Linear(segment_width + proposal_width - 2, role_width)
        self.mix = nn.Parameter(torch.tensor([1.0, 1.0, 0.25]))

    def roles(self, batch: Batch) -> Tensor:
        """What the frozen text embeddings add to each role [B, K, width]."""
        assert batch.clauses is not None and batch.nouns is not None
        texts = batch.clauses[:, None].expand(*batch.nouns.shape[:2], -1), batch.nouns
        scaled = [text.to(self.mix.dtype) * text.shape[-1] ** 0.5 for text in texts]
        return self.text(torch.cat(scaled, -1)).relu() * batch.role_present[..., None]

    def forward(self, batch: Batch) -> Tensor:
        """[R, C, F, P]: the detector knows the noun and the encoder the clause. Size counts too."""
        assert batch.clauses is not None and batch.nouns is not None
        query, slot = batch.scored
        parts = batch.features, batch.segments, batch.clauses, batch.nouns
        features, segments, clauses, nouns = (part.to(self.mix.dtype) for part in parts)
        # The cosines that matter differ in the third digit, which bf16 would lose.
        with torch.autocast(features.device.type, enabled=False):
            boxes, shift, scale = features.split([nouns.shape[-1], 1, 1], -1)
            cosines = torch.einsum("bcfpd,bkd->bkcfp", F.normalize(boxes, dim=-1), nouns)[query, slot]
            noun = F.logsigmoid((cosines + shift[query, ..., 0]) * scale[query, ..., 0])
            clause = torch.einsum("bcfs,bs->bcf", F.normalize(segments, dim=-1), clauses)[query, ..., None]
        area = (batch.positions[..., 2:4] - batch.positions[..., :2]).prod(-1).clamp(min=1e-4)[query]
        return self.mix[0] * noun + self.mix[1] * 100 * (clause - 0.09) + self.mix[2] * area.log()
