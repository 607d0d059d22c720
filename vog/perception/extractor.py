"""Regions of pictures, which never depend on a sentence, and embeddings of text to match them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import zip_longest

import numpy as np
import torch
from PIL import Image

from vog.data.boxes import iou
from vog.data.schema import Features, Layout
from vog.data.texts import Embeddings
from vog.device import keep_freed_memory
from vog.model.detections import MOTION, Detections, appearance, with_looks, with_motion
from vog.perception.encoders import PatchEncoder
from vog.perception.lanes import in_lanes
from vog.perception.motion import Motion
from vog.perception.owlvit import OwlVit
from vog.perception.parts import Detector, Encoder, Keyframe, Outliner, Regions
from vog.perception.products import best_device
from vog.perception.settings import BLANK, Settings, describe, own_network

BATCH_PICTURES = {"cpu": 1, "cuda": 16}
OUTLINED, OUTLINED_OVERLAP = 8, 0.6  # regions of a keyframe, and how much two of them may overlap


def suppress(boxes: np.ndarray, scores: np.ndarray, most: int, overlap: float) -> list[int]:
    """The best boxes, best first, leaving out each that overlaps a better one."""
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(order) and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(int(best))
        order = order[iou(boxes[best], boxes[order]) <= overlap]
    return kept


def _tight(regions: Regions, picture: Image.Image, outliner: Outliner) -> np.ndarray:
    tight, scale = np.full_like(regions.boxes, np.nan), np.array(picture.size * 2, np.float32)
    likeliest = suppress(regions.boxes, regions.scores, OUTLINED, OUTLINED_OVERLAP)
    tight[likeliest] = outliner.tighten(picture, regions.boxes[likeliest] / scale) * scale
    return tight


def stack(frames: Sequence[Regions], layout: Layout) -> Features:
    """A clip's record: each frame's regions, padded with zeros."""

    def padded(name: str) -> np.ndarray:
        parts = [getattr(regions, name) for regions in frames]
        out = np.zeros((len(parts), layout.proposals, *parts[0].shape[1:]), parts[0].dtype)
        for row, part in zip(out, parts, strict=True):
            row[: len(part)] = part
        return out

    segments = np.stack([regions.segment for regions in frames])
    counts = np.array([len(regions.boxes) for regions in frames], np.int32)
    return Features(padded("features"), segments, padded("boxes"), padded("scores"), counts)


class Extractor:
    """Makes features of a `layout`: a store's, a run's, or by default today's."""

    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout or describe(1)
        self.settings = settings = Settings.of(self.layout)
        detector, encoder = settings.models()
        own = partial(own_network, self.layout.extractor)
        self.detector: Detector = own("detector") or OwlVit(detector, settings.quick, settings.patches)
        self.encoder: Encoder = own("encoder") or PatchEncoder(encoder, settings.quick)
        keep_freed_memory()

    def __call__(self, pictures: Sequence[Image.Image], motions: Sequence[Motion | None] = ()) -> Features:
        """Without `motions`, the pictures are stills."""
        # A still, or a short clip, repeats frames.
        is_new = [at == 0 or picture != pictures[at - 1] for at, picture in enumerate(pictures)]
        distinct = [picture for picture, new in zip(pictures, is_new, strict=True) if new]
        size = BATCH_PICTURES[best_device().type]
        found = [one for at in range(0, len(distinct), size) for one in self._look(distinct[at : at + size])]
        frames = zip_longest((found[place] for place in np.cumsum(is_new) - 1), motions)
        return stack([self._moving(*frame, pictures[0].size) for frame in frames], self.layout)

    def regions(self, keyframes: Iterable[Keyframe], outliner: Outliner | None = None) -> Iterator[Regions]:
        """Those of one video's keyframes, which are read a few ahead."""

        def work(part: Sequence[Keyframe]) -> list[Regions]:
            found = []
            for key, regions in zip(part, self._look([key.picture for key in part]), strict=True):
                found.append(self._moving(regions, key.motion, key.picture.size))
                if outliner and key.is_outlined and len(regions.boxes):
                    found[-1].tight = _tight(regions, key.picture, outliner)
            return found

        device = best_device().type
        parallel = device == "cpu" and "custom" not in self.layout.extractor  # which may not bear threads
        return in_lanes(work, keyframes, BATCH_PICTURES[device], parallel)

    def embed(self, texts: Sequence[tuple[str, str]]) -> Embeddings:
        """Texts by kind: a "noun" or noun phrase goes to the detector, and a "clause" to the encoder."""
        found: Embeddings = {}
        if clauses := {key: key[1].rstrip(self.settings.trimmed) for key in texts if key[0] == "clause"}:
            distinct = list(dict.fromkeys(clauses.values()))
            vectors = dict(zip(distinct, self.encoder.embed_texts(distinct), strict=True))
            found.update((key, vectors[text]) for key, text in clauses.items())
        if nouns := [key for key in texts if key[0] != "clause"]:
            asked = ["person" if re.fullmatch(self.settings.as_person, noun) else noun for _, noun in nouns]
            found.update(zip(nouns, self._embed_nouns(asked), strict=True))
        return {key: vector.astype(np.float16) for key, vector in found.items()}

    def probabilities(self, features: np.ndarray, phrases: np.ndarray) -> np.ndarray:
        """The bare detector's scores [..., K, N] of features [..., N, D] for embedded phrases [K, width]."""
        return self.logits(features, phrases).sigmoid().numpy()

    def logits(self, features: np.ndarray, phrases: np.ndarray) -> torch.Tensor:
        return Detections(torch.tensor(features).float(), phrases.shape[-1]).logits(
            torch.tensor(phrases).float()
        )

    def _embed_nouns(self, nouns: Sequence[str]) -> np.ndarray:
        return self.detector.embed_texts([self.settings.prompt + noun for noun in nouns])

    @cached_property
    def _common_nouns(self) -> np.ndarray:
        return self._embed_nouns(self.settings.nouns.split())

    def _look(self, pictures: Sequence[Image.Image]) -> list[Regions]:
        kept = [self._keep(*found) for found in zip(*self.detector.detect(pictures), strict=True)]
        shares = [
            boxes[: None if self.settings.looks else 0] / (picture.size * 2)
            for picture, (boxes, _, _) in zip(pictures, kept, strict=True)
        ]
        regions = []
        for (boxes, features, scores), views in zip(
            kept, self.encoder.embed_regions(pictures, shares), strict=True
        ):
            if self.settings.looks:
                features = with_looks(torch.from_numpy(features), torch.from_numpy(views[1:])).numpy()
            segment = (views[0] * len(views[0]) ** 0.5).astype(np.float16)
            features = features.astype(np.float16)
            regions.append(Regions(boxes, features, appearance(features, self.layout), scores, segment))
        return regions

    def _moving(self, regions: Regions, motion: Motion | None, size: tuple[int, int]) -> Regions:
        if not self.settings.motion:
            return regions
        count = len(regions.boxes)
        motions = motion.of(regions.boxes, size) if motion and count else np.zeros((count, MOTION))
        return replace(regions, features=with_motion(regions.features, motions, self.layout))

    def _keep(self, boxes: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not len(boxes):
            return boxes, features, np.zeros(0, np.float32)
        settings, sides = self.settings, torch.from_numpy(boxes[:, 2:] - boxes[:, :2])
        logits = self.logits(features, self._common_nouns)  # [nouns, N]
        ranks = (logits - settings.rarity * logits.amax(1, keepdim=True)).amax(0)
        ranks += settings.generality * logits.mean(0)
        ranks += settings.size * (sides.prod(1) / sides.prod(1).max()).clamp_min(1e-6).log()
        best, scores = logits.amax(0).sigmoid(), ranks.sigmoid().numpy()
        real = np.flatnonzero((best >= settings.min_score) & (sides >= 1).all(1) & (best.max() >= BLANK))
        kept = real[suppress(boxes[real], scores[real], self.layout.proposals, settings.max_overlap)]
        return boxes[kept], features[kept], scores[kept]
