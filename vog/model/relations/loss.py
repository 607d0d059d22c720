"""The relations model's loss. Axes: T things, G frames of a group, M candidates."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from vog.data.strategies import is_joined
from vog.data.things import ThingBatch
from vog.model.relations.evidence import ABSENT, Candidates

EACH = 0.15  # the weight of the paper's loss, which calibrates each box, beside the choice among them


def presence_loss(present: Tensor, batch: ThingBatch) -> Tensor:
    """A thing is in a clip if it is in any frame."""
    assert batch.present is not None and batch.weights is not None
    in_clip = present.view(*batch.present.shape, -1).amax(-1)  # [T, C]
    judged = batch.present.isfinite() * batch.weights[:, None]
    judged = judged * (batch.present == 0).any(1, keepdim=True)  # in pairs, so that it learns no prior
    return bce(in_clip, batch.present.nan_to_num(), judged, reduction="sum")


def choice_loss(logits: Tensor, found: Candidates, batch: ThingBatch) -> Tensor:
    assert batch.overlaps is not None and batch.known is not None and batch.weights is not None
    known = found.real & batch.known.flatten(1)[..., None]
    overlaps = batch.overlaps.flatten(1, 2).gather(2, found.chosen) * known
    # A box counts from an IoU of 0.5, and the tighter the better.
    right = ((overlaps - 0.4) / 0.2).clamp(0, 1) * (0.4 + 0.6 * overlaps)
    each = bce(logits, right, known.float(), reduction="none").sum((1, 2))

    logits = logits.masked_fill(~known, 2 * ABSENT)
    boxed = right.amax(2) > 0  # [T, G]
    totals = logits.logsumexp(2)
    if is_joined(batch.strategy):  # the boxes of frames without the thing are rivals too
        totals = torch.logaddexp(totals, totals.masked_fill(boxed, 2 * ABSENT).logsumexp(1, keepdim=True))
    shares = torch.nn.functional.normalize(right**3, 1, dim=2)
    hits = ((logits + right.clamp_min(1e-20).log()).logsumexp(2) + (shares * logits).sum(2)) / 2
    choice = ((totals - hits) * boxed).sum(1)
    return ((choice + EACH * each) / boxed.sum(1).clamp_min(1) * batch.weights).sum()
