"""How much better a clip fits its sentence than it fits those of training. See docs/plus.md.

The weights are solved for at the start of a run, and Adam leaves them alone.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vog.data.schema import Layout
from vog.model.detections import Detections, look_width, motion_width, phrase_width
from vog.model.kernels import MASKED

SHARPNESS = 40.0  # on cosines
RIDGE = 1.0  # for descriptions of unit spread
SHIFT = 0.5  # how much of the regression's answer is added to a clip's embedding
PARTS = (1.0, 0.7, 0.7, 1.0, 1.0)  # how much the scene and the actor's class, track, look and motion count
TRACK_WIDTH = 12


def _fixed(*shape: int, value: float = 0.0) -> nn.Parameter:
    """A weight that is stored and shared with the others, and gets no gradient."""
    return nn.Parameter(torch.full(shape, value), requires_grad=False)


def _track(boxes: Tensor, shares: Tensor) -> Tensor:
    """Shape, drift and unrest [B, C, 12] of boxes [B, C, F, 4]. `shares` [B, C, F] weigh the frames."""

    def mean(x: Tensor) -> Tensor:
        return (x * shares).sum(-1, keepdim=True)

    x1, y1, x2, y2 = boxes.unbind(-1)
    width, height = (x2 - x1).clamp(min=0.02), (y2 - y1).clamp(min=0.02)
    shape = torch.stack([height.log(), (width / height).log()])
    series = torch.cat([shape, torch.stack([y1, y2, (x1 + x2) / 2]) / mean(height).clamp(min=0.02)])
    series = series - mean(series)  # [5, B, C, F]
    drift = mean(series * torch.arange(boxes.shape[2], device=boxes.device) / boxes.shape[2])
    drift[-1].abs_()  # a sentence seldom says left or right
    changes = torch.cat([20 * drift, 4 * mean(series**2).sqrt()]).tanh()
    return torch.cat([mean(shape), changes]).squeeze(-1).movedim(0, -1)


class SentenceBank(nn.Module):
    def __init__(self, size: int, layout: Layout) -> None:
        super().__init__()
        segment_width, kept = layout.segment_width, filter(None, [look_width(layout), motion_width(layout)])
        self.widths = [segment_width, phrase_width(layout), TRACK_WIDTH, *kept]
        self.actor = _fixed(
            phrase_width(layout)
        )  # the noun that the training sentences begin with, on average
        self.weight, self.bias = _fixed(segment_width, sum(self.widths)), _fixed(segment_width)
        self.sentences, self.log_shares = _fixed(size, segment_width), _fixed(size, value=-math.log(size))

    def describe(self, found: Detections, segments: Tensor, boxes: Tensor, valid: Tensor | None) -> Tensor:
        """[B, C, D], from the clip alone: its scene, and the class, track and view of its likeliest actor."""
        height = (boxes[..., 3] - boxes[..., 1]).clamp(min=0.01)
        fits = 2 * (found.log_scores(self.actor.expand(len(boxes), 1, -1))[:, 0] + height.log())
        valid = torch.ones_like(fits, dtype=torch.bool) if valid is None else valid
        chosen = (fits.masked_fill(~valid, MASKED).softmax(-1) * valid)[..., None, :]  # [B, C, F, 1, P]
        shares = F.normalize(valid.any(-1).to(fits.dtype), 1, dim=-1)  # a blank frame has no actor
        kind, view = (
            ((chosen @ x).squeeze(-2) * shares[..., None]).sum(2) for x in (found.embeddings, found.views)
        )
        track = _track((chosen @ boxes).squeeze(-2), shares)
        return torch.cat([F.normalize(segments, dim=-1).mean(2), kind, track, view], -1)

    def forward(self, descriptions: Tensor, sentences: Tensor) -> Tensor:
        """[B, C]: the log of how much likelier the clip makes its sentence [B, S] than the bank's."""
        clips = SHARPNESS * (
            descriptions[..., : self.widths[0]] + F.linear(descriptions, self.weight, self.bias)
        )
        # Some clips resemble every sentence, and would otherwise win every group.
        usual = (clips @ self.sentences.T + self.log_shares).logsumexp(-1)
        return torch.einsum("bcs,bs->bc", clips, sentences) - usual

    def fit(self, descriptions: Tensor, sentences: Tensor) -> None:
        """Keep `sentences` [size, S], and regress them on their clips' `descriptions` [size, D]."""
        x, y = (part.double() - part.double().mean(0) for part in (descriptions, sentences))
        scene, kind, track, *views = x.square().mean(0).split(self.widths)
        spreads = [part.mean().expand_as(part) for part in (scene, kind, *views)]
        spreads.insert(2, track)  # only its units differ
        parts = PARTS[: len(spreads)]
        scale = torch.cat(
            [part / (len(spread) * spread + 1e-4).sqrt() for part, spread in zip(parts, spreads, strict=True)]
        ) / math.hypot(*parts)
        x = x * scale
        weight = SHIFT * torch.linalg.solve(x.T @ x + RIDGE * torch.eye(len(scale)), x.T @ y).T * scale
        self.weight.copy_(weight)
        self.bias.copy_(-weight @ descriptions.double().mean(0))
        self.sentences.zero_()[: len(y)] = sentences
        self.log_shares.fill_(MASKED)[: len(y)] = -math.log(len(y))
