"""The zero-shot grounder as a part of the model, for features of the open-vocabulary extractor."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.data.batch import Batch
from vog.data.schema import Layout
from vog.model.bank import SentenceBank
from vog.model.detections import Detections, phrase_width
from vog.model.kernels import Linear


class Prior(nn.Module):
    def __init__(self, layout: Layout, role_width: int, bank: int) -> None:
        super().__init__()
        self.text = Linear(layout.segment_width + phrase_width(layout), role_width)
        self.bank = SentenceBank(bank, layout) if bank else None
        # Of noun, clause and area, and then of the bank's verdict and height, which start in their place.
        self.mix = nn.Parameter(torch.tensor([1.0, 0, 0, 2.5, 1] if bank else [1.0, 1, 0.25]))

    def roles(self, batch: Batch) -> Tensor:
        """What the frozen text embeddings add to each role [B, K, D]."""
        assert batch.clauses is not None and batch.nouns is not None
        texts = batch.clauses[:, None].expand(*batch.nouns.shape[:2], -1), batch.nouns
        scaled = [text.to(self.mix.dtype) * text.shape[-1] ** 0.5 for text in texts]
        return self.text(torch.cat(scaled, -1)).relu() * batch.role_present[..., None]

    def forward(self, batch: Batch) -> Tensor:
        """[R, C, F, P]: the detector knows the noun and the encoder the clause. Size counts too."""
        assert batch.clauses is not None and batch.nouns is not None and batch.sentences is not None
        query, slot = batch.scored
        parts = batch.features, batch.segments, batch.clauses, batch.nouns, batch.sentences
        features, segments, clauses, nouns, sentences = (part.to(self.mix.dtype) for part in parts)
        sides = (batch.positions[..., 2:4] - batch.positions[..., :2])[query]
        # The cosines that matter differ in the third digit, which bf16 would lose.
        with torch.autocast(features.device.type, enabled=False):
            found = Detections(features, nouns.shape[-1])
            clause = torch.einsum("bcfs,bs->bcf", F.normalize(segments, dim=-1), clauses)[query, ..., None]
            terms = [
                found.log_scores(nouns)[query, slot],
                100 * (clause - 0.09),
                sides.prod(-1).clamp(min=1e-4).log(),
            ]
            if self.bank is not None:
                clips = self.bank.describe(found, segments, batch.positions[..., :4], batch.valid)
                terms += [
                    self.bank(clips, sentences)[query, :, None, None],
                    sides[..., 1].clamp(min=0.01).log(),
                ]
        return torch.stack(torch.broadcast_tensors(*terms), -1).mul(self.mix).sum(-1)
