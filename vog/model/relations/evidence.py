"""What the frozen detector and encoder say of each thing, before anything is learned.

Axes: B queries, G frames of a group (C clips x F frames), P proposals, T things, M candidates, D a feature.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vog.data.things import ThingBatch
from vog.model.detections import Detections

ABSENT = -30.0  # the logit of padding
COSINE = 100.0  # the encoder's cosines differ in the second digit
LIKENESS, SIZE = 0.2, 0.3  # what such a point, and a box's log area, are worth beside the detector's logit


@dataclass
class Candidates:
    """The few proposals of each frame that could be each thing, likeliest first."""

    priors: Tensor  # [T, G, P] the logits of all proposals
    chosen: Tensor  # [T, G, M] places among the proposals
    real: Tensor  # [T, G, M] False for padding
    boxes: Tensor  # [T, G, M, 4]
    features: Tensor  # [T, G, M, D]
    detected: Tensor  # [T, G, M, 2] the detector's logits for the thing's words and for its noun
    likeness: Tensor  # [T, G, M, 2] the encoder's cosines with its words and with its action
    in_scene: Tensor  # [T, G] its cosine between the thing's words and the whole frame

    @property
    def scores(self) -> Tensor:
        """[T, G, M, 4]: both kinds, scaled to about 0 give or take 1."""
        return torch.cat([self.detected / 2 + 2, self.likeness / 3 - 1], -1)

    @property
    def prior(self) -> Tensor:
        return self.priors.gather(-1, self.chosen)


@torch.no_grad()
def find_candidates(batch: ThingBatch, most: int) -> Candidates:
    query, place = batch.owners
    features, boxes, valid = (x.flatten(1, 2) for x in (batch.features, batch.boxes, batch.valid))
    frames, proposals = valid.shape[1:]

    def by_query(texts: Tensor) -> Tensor:
        """[T, 2, width] -> [B, 2 x the most things of a query, width]"""
        padded = texts.new_zeros(len(valid), int(place.max()) + 1, *texts.shape[1:])
        return padded.index_put((query, place), texts).flatten(1, 2).float()

    def by_thing(scores: Tensor) -> Tensor:
        """The way back, for scores of all proposals: [T, G, P, 2]"""
        return scores.view(len(valid), -1, 2, frames, proposals)[query, place].movedim(1, -1)

    with torch.autocast(features.device.type, enabled=False):
        found = Detections(features.flatten(1, 2).float(), batch.named.shape[-1])
        detected = by_thing(found.logits(by_query(batch.named)))
        likeness = by_thing(found.cosines(by_query(batch.described))) * COSINE
        scenes = F.normalize(batch.segments.flatten(1, 2).float(), dim=-1)[query]
        in_scene = (scenes @ batch.described[:, 0, :, None].float())[..., 0] * COSINE
    sizes = (boxes[..., 2:] - boxes[..., :2]).prod(-1).clamp_min(1e-4).log()[query]
    priors = torch.where(valid[query], detected.mean(-1) + LIKENESS * likeness[..., 0] + SIZE * sizes, ABSENT)
    chosen = priors.topk(min(most, proposals)).indices
    own = torch.arange(len(query), device=query.device)[:, None, None]
    frame = torch.arange(frames, device=query.device)[:, None]
    real, boxes, features = (x[query[own], frame, chosen] for x in (valid, boxes, features))
    detected, likeness = detected[own, frame, chosen], likeness[own, frame, chosen]
    return Candidates(priors, chosen, real, boxes, features, detected, likeness, in_scene)


def clues(found: Candidates, aspects: Tensor) -> Tensor:
    """[T, G, M, CLUES] of each candidate alone, in pictures of `aspects` [T, G]. A mirror changes none."""
    scores = found.scores
    best = scores.masked_fill(~found.real[..., None], ABSENT).amax(2, keepdim=True)
    x1, y1, x2, y2 = found.boxes.unbind(-1)
    width, height = (x2 - x1).clamp_min(0.01), (y2 - y1).clamp_min(0.01)
    shape = (width * aspects[..., None] / height).log(), (width * height).log() / 2 + 1
    place = torch.stack([(x1 + x2 - 1).abs(), torch.minimum(x1, 1 - x2), y1, y2, width, height], -1) * 4 - 2
    objectness = found.features[..., -2:].float().tanh()
    return (
        torch.cat([scores, scores - best, torch.stack(shape, -1), place, objectness], -1)
        * found.real[..., None]
    )


CLUES, GEOMETRY = 18, 10


def geometry(first: Tensor, second: Tensor) -> Tensor:
    """[..., M, M, GEOMETRY]: where each of the `second` boxes [..., M, 4] is from each of the `first`."""
    a, b = first.movedim(-1, 0)[..., None], second.movedim(-1, 0)[..., None, :]  # [4, ..., M, M]
    own, other = (a[2:] - a[:2]).clamp_min(0.01), (b[2:] - b[:2]).clamp_min(0.01)
    common = torch.minimum(a[2:], b[2:]) - torch.maximum(a[:2], b[:2])  # negative for a gap
    shared, area, other_area = (x[0] * x[1] for x in (common.clamp_min(0), own, other))
    across, down = ((b[:2] + b[2:] - a[:2] - a[2:]) / (own + other)).clamp(-2, 2)
    parts = [shared / (area + other_area - shared), shared / area, shared / other_area, across.abs(), down]
    edges = ((b[1::2] - a[1::2]) / torch.maximum(own[1], other[1])).clamp(-2, 2)
    parts += [*edges, *(other.log() - own.log()) / 2, F.relu(-common).sum(0) * 3]
    return torch.stack(parts, -1)
