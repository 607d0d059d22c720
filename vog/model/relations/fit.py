"""Does a frame show a clause? The encoder's cosines, adapted to the training sentences and calibrated.

These weights are solved for before a run's first step, and the optimiser leaves them alone.
Axes: B queries, G frames, K training clips, S the encoder's width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.model.relations.evidence import ABSENT

SHARPNESS = 40.0  # on cosines
RIDGE = 1.0  # for scenes of unit spread
UNCALIBRATED = [1.25, 1.25, 0, 0, 0, 0, 0, -9.0] + [0] * 8  # a cosine of 0.09 is an even chance
SHORT, LONG = 4, 12  # words
SHORT_ODDS, LONG_ODDS = 2.0, -1.0  # logs, before any frame is seen: the more is said, the less is it likely


def _fixed(value: Tensor) -> nn.Parameter:
    return nn.Parameter(value, requires_grad=False)


class Fit(nn.Module):
    def __init__(self, bank: int, width: int) -> None:
        super().__init__()
        self.scene = _fixed(torch.zeros(width))  # the mean of the training frames
        self.adapter = _fixed(torch.zeros(width, width))  # from a frame to what is said of such frames
        self.sentences = _fixed(torch.zeros(max(bank, 1), width))
        self.log_shares = _fixed(torch.zeros(max(bank, 1)))
        self.coefficients = _fixed(torch.tensor(UNCALIBRATED))

    def terms(self, segments: Tensor, texts: Tensor, lengths: Tensor) -> Tensor:
        """[B, G, 16] for frames [B, G, S]. Unit `texts` [B, 2, S] are each clause and its sentence."""
        scenes, texts = F.normalize(segments.float(), dim=-1), texts.float() * SHARPNESS
        expected = (scenes - self.scene) @ self.adapter
        # Some frames resemble every sentence, and some sentences every frame.
        usual = (SHARPNESS * (scenes + expected / 2) @ self.sentences.T + self.log_shares).logsumexp(-1, True)
        common = (texts @ self.scene)[:, None].expand(-1, scenes.shape[1], -1)
        terms = torch.cat([scenes @ texts.mT, expected @ texts.mT, common, usual, torch.ones_like(usual)], -1)
        # A short sentence says less, so the same cosines mean something else.
        return torch.cat([terms, terms * SHORT / lengths.clamp_min(SHORT)[:, None, None]], -1)

    def forward(self, segments: Tensor, texts: Tensor, lengths: Tensor) -> Tensor:
        """Logits [B, G]. A phrase whose length is given as 0 claims no more than its things do."""
        with torch.autocast(segments.device.type, enabled=False):  # bf16 is too coarse for these cosines
            logits = self.terms(segments, texts, lengths) @ self.coefficients
        prior = SHORT_ODDS + (LONG_ODDS - SHORT_ODDS) * (lengths.clamp(SHORT, LONG) - SHORT) / (LONG - SHORT)
        return torch.where(lengths[:, None] > 0, logits + prior[:, None], -ABSENT)

    def adapt(self, segments: Tensor, sentences: Tensor) -> None:
        """Regress `sentences` [K, S] on their clips' `segments` [K, S], and keep the first of them."""
        scenes = F.normalize(segments, dim=-1)
        self.scene.copy_(scenes.mean(0))
        x, y = ((part - part.mean(0)).double() for part in (scenes, sentences))
        ridge = RIDGE * x.square().sum(1).mean().clamp_min(1e-6) * torch.eye(x.shape[1])
        self.adapter.copy_(torch.linalg.solve(x.T @ x + ridge, x.T @ y))
        kept = sentences[: len(self.sentences)]
        self.sentences.zero_()[: len(kept)] = kept
        self.log_shares.fill_(10 * ABSENT)[: len(kept)] = -math.log(len(kept))

    def calibrate(self, true: Tensor, false: Tensor) -> None:
        """Logistic regression on the `terms` [cases, 16] of true and of false clauses, at even odds."""
        terms, coefficients = torch.cat([true, -false]).double(), torch.zeros_like(self.coefficients).double()
        shares = torch.cat([torch.full([len(part)], 1 / len(part)) for part in (true, false)]).double()
        # The pull keeps a small store near the encoder's own scale.
        pull, start = 1 / len(true), coefficients.new_tensor(UNCALIBRATED)
        for _ in range(25):  # Newton's method
            wrong = (-terms @ coefficients).sigmoid()
            curvature = terms.T * (shares * wrong * (1 - wrong)) @ terms + pull * torch.eye(len(coefficients))
            coefficients += torch.linalg.solve(
                curvature, terms.T @ (shares * wrong) - pull * (coefficients - start)
            )
        self.coefficients.copy_(coefficients)
