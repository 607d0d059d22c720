"""Does a frame show a clause? Two judges answer, and each is calibrated.

The first has only the encoder's cosines. The second is for frames that move, and for sentences like those of
the training videos: it adds what was said of clips that looked and moved alike. Their weights are solved for
before a run's first step, and the optimiser leaves them alone.

Axes: B queries, G frames, K training clips, S the encoder's width, D that of all that is seen, and J judges.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.data.things import ThingBatch
from vog.model.detections import Detections
from vog.model.relations.evidence import ABSENT, Candidates

SHARPNESS = 40.0  # on cosines
RIDGE = 1.0  # for what is seen, at unit spread
UNCALIBRATED = [1.25, 1.25, *[0] * 8, -9.0] + [0] * 11  # a cosine of 0.09 is an even chance
SHORT, LONG = 4, 8  # words
SHORT_ODDS, LONG_ODDS = 1.0, -1.0  # logs, before any frame is seen: the more is said, the less is it likely
MOMENT = 1.0  # added in a video, where a frame shows only a part of what is said


def _fixed(value: Tensor) -> nn.Parameter:
    return nn.Parameter(value, requires_grad=False)


def seen_by(batch: ThingBatch, found: Candidates) -> Tensor:
    """[B, G, D]: each frame, and the look and the motion of the clause's likeliest subject in it."""
    width, shares = batch.segments.shape[-1], found.prior[batch.subjects].softmax(-1)
    views = Detections(found.features[batch.subjects].float(), batch.named.shape[-1]).views
    looks, motions = (shares[..., None] * views).sum(-2).tensor_split([width], -1)
    scenes = batch.segments.flatten(1, 2).float()
    return torch.cat([F.normalize(scenes, dim=-1), F.normalize(looks, dim=-1), motions], -1)


class Fit(nn.Module):
    def __init__(self, bank: int, width: int, motion: int) -> None:
        super().__init__()
        self.widths = [width, width, motion]
        self.means = _fixed(torch.zeros(2, sum(self.widths)))  # [J, D] of what was seen in training
        self.adapter = _fixed(torch.zeros(sum(self.widths), width))  # from that to what was said of it
        self.sentences = _fixed(torch.zeros(max(bank, 1), width))
        self.log_shares = _fixed(torch.zeros(2, max(bank, 1)))  # [J, bank]
        self.coefficients = _fixed(torch.tensor([UNCALIBRATED] * 2))
        self.filmed = _fixed(torch.zeros(max(bank, 1)))  # 1 for the sentences of videos

    def moves(self, seen: Tensor) -> Tensor:
        return seen.split(self.widths, -1)[-1].any(-1)

    def terms(self, seen: Tensor, texts: Tensor, lengths: Tensor, judge: int) -> Tensor:
        """[B, G, 22] for `seen` [B, G, D]. Unit `texts` [B, 3, S] are each clause, its sentence and verb."""
        (scenes, looks, _), texts = seen.split(self.widths, -1), texts.float() * SHARPNESS
        expected = (seen - self.means[judge]) @ self.adapter if judge else torch.zeros_like(scenes)
        # Some frames resemble every sentence, and some sentences every frame.
        likeness = SHARPNESS * (scenes + expected / 2) @ self.sentences.T
        usual, words = (likeness + self.log_shares[judge]).logsumexp(-1, True), texts[:, :2].mT
        common = (self.means[judge, : self.widths[0]] @ words)[:, None]
        parts = [scenes @ words, looks @ words, expected @ texts.mT, common, usual, torch.ones_like(usual)]
        terms = torch.cat([part.expand(len(texts), seen.shape[1], -1) for part in parts], -1)
        # A short sentence says less, so the same cosines mean something else.
        return torch.cat([terms, terms * SHORT / lengths.clamp_min(SHORT)[:, None, None]], -1)

    def familiarity(self, sentences: Tensor) -> Tensor:
        """[B] from 0 to 1: how many of the nearest training sentences are of videos."""
        nearness = SHARPNESS * sentences.float() @ self.sentences.T + self.log_shares[0]
        return nearness.softmax(-1) @ self.filmed

    def forward(self, seen: Tensor, texts: Tensor, lengths: Tensor) -> Tensor:
        """Logits [B, G]. A phrase whose length is given as 0 claims no more than its things do."""
        with torch.autocast(seen.device.type, enabled=False):  # bf16 is too coarse for these cosines
            first, second = (self.terms(seen, texts, lengths, at) @ self.coefficients[at] for at in (0, 1))
            logits = first + self.moves(seen) * (MOMENT + self.familiarity(texts[:, 1:2]) * (second - first))
        prior = SHORT_ODDS + (LONG_ODDS - SHORT_ODDS) * (lengths.clamp(SHORT, LONG) - SHORT) / (LONG - SHORT)
        return torch.where(lengths[:, None] > 0, logits + prior[:, None], -ABSENT)

    def adapt(self, seen: Tensor, texts: Tensor) -> None:
        """Keep the first sentences of `texts` [K, 3, S], and regress those of videos on `seen` [K, D]."""
        moving, kept = self.moves(seen), slice(min(len(seen), len(self.sentences)))
        self.sentences.zero_()[kept], self.filmed.zero_()[kept] = texts[kept, 1], moving[kept]
        self.log_shares.fill_(10 * ABSENT)[0, kept] = -math.log(kept.stop)
        self.means[0] = seen.mean(0)
        if not moving[kept].any():
            return
        self.log_shares[1, self.filmed > 0], self.means[1] = -self.filmed.sum().log(), seen[moving].mean(0)
        # The verb counts as much as the sentence, which is mostly about clothes and places.
        x, said = (seen[moving] - self.means[1]).double(), texts[moving, 1:].double().mean(1)
        spreads = (part.square().sum(1).mean().expand(part.shape[1]) for part in x.split(self.widths, 1))
        scale = (torch.cat(list(spreads)) * len(self.widths) + 1e-6).rsqrt()
        x = x * scale
        weights = torch.linalg.solve(x.T @ x + RIDGE * torch.eye(len(scale)), x.T @ (said - said.mean(0)))
        self.adapter.copy_(scale[:, None] * weights)

    def calibrate(self, true: Tensor, false: Tensor, judge: int) -> None:
        """Logistic regression on the `terms` [cases, 22] of true and of false clauses, at even odds."""
        terms = torch.cat([true, -false]).double()
        shares = torch.cat([torch.full([len(part)], 1 / len(part)) for part in (true, false)]).double()
        # The pull keeps a small store near the encoder's own scale.
        pull, start = 1 / len(true), terms.new_tensor(UNCALIBRATED)
        coefficients = torch.zeros_like(start)
        for _ in range(25):  # Newton's method
            wrong = (-terms @ coefficients).sigmoid()
            curvature = terms.T * (shares * wrong * (1 - wrong)) @ terms + pull * torch.eye(len(coefficients))
            coefficients += torch.linalg.solve(
                curvature, terms.T @ (shares * wrong) - pull * (coefficients - start)
            )
        self.coefficients[judge] = coefficients
