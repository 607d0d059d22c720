"""Proposals and features of frames, which never depend on a sentence, and embeddings of text to match."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from vog.data.boxes import iou
from vog.data.schema import OPEN_VOCABULARY, Features, Layout
from vog.data.texts import Embeddings
from vog.errors import UserError
from vog.video.nouns import NOUNS, PEOPLE
from vog.video.pretrained import Detector, Encoder, load_config

DETECTOR = "google/owlvit-base-patch32"
ENCODER = "google/siglip-base-patch16-224"
MAX_OVERLAP = 0.6
MIN_SCORE = 0.015  # above what a blank frame gets


def describe(frames: int, proposals: int, detector: str = DETECTOR, encoder: str = ENCODER) -> Layout:
    """The layout that these settings give. No weights are loaded."""
    boxes, pictures = load_config(detector, "owlvit"), load_config(encoder, "siglip", "clip")
    patches = (boxes.vision_config.image_size // boxes.vision_config.patch_size) ** 2
    if not 1 <= proposals <= patches:
        raise UserError(f"proposals={proposals} is not possible: it must be from 1 to {patches}.")
    return Layout(
        extractor={"name": OPEN_VOCABULARY, "detector": detector, "encoder": encoder},
        frames=frames,
        proposals=proposals,
        proposal_width=boxes.text_config.hidden_size + 2,
        segment_width=getattr(pictures, "projection_dim", pictures.vision_config.hidden_size),
    )


def suppress(boxes: np.ndarray, scores: np.ndarray, most: int, overlap: float = MAX_OVERLAP) -> list[int]:
    """The best boxes, best first, leaving out each that overlaps a better one."""
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(order) and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(int(best))
        order = order[iou(boxes[best], boxes[order]) <= overlap]
    return kept


class Extractor:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.detector = Detector(layout.extractor["detector"])
        self.encoder = Encoder(layout.extractor["encoder"])
        self._nouns = self.detector.embed_nouns(NOUNS)

    def __call__(self, pictures: Sequence[Image.Image]) -> Features:
        shape, segments = (len(pictures), self.layout.proposals), self.encoder.embed_pictures(pictures)
        out = Features(
            features=np.zeros((*shape, self.layout.proposal_width), np.float16),
            segments=(segments * segments.shape[-1] ** 0.5).astype(np.float16),
            boxes=np.zeros((*shape, 4), np.float32),
            scores=np.zeros(shape, np.float32),
            counts=np.zeros(len(pictures), np.int32),
        )
        for frame, picture in enumerate(pictures):
            if frame == 0 or picture != pictures[frame - 1]:  # a still, or a short clip, repeats frames
                boxes, features, scores = self._propose(picture)
            out.counts[frame] = count = len(boxes)
            out.boxes[frame, :count], out.features[frame, :count] = boxes, features
            out.scores[frame, :count] = scores
        return out

    def embed(self, texts: Sequence[tuple[str, str]]) -> Embeddings:
        """Of what `texts_of` lists."""
        found: Embeddings = {}
        if clauses := [key for key in texts if key[0] == "clause"]:
            found.update(zip(clauses, self.encoder.embed_texts([text for _, text in clauses]), strict=True))
        if nouns := [key for key in texts if key[0] == "noun"]:
            asked = ["person" if PEOPLE.fullmatch(noun) else noun for _, noun in nouns]
            found.update(zip(nouns, self.detector.embed_nouns(asked), strict=True))
        return {key: vector.astype(np.float16) for key, vector in found.items()}

    def _propose(self, picture: Image.Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        boxes, features = self.detector.detect(picture)
        scores = self.detector.probabilities(features, self._nouns).max(axis=-1)
        real = np.flatnonzero((scores >= MIN_SCORE) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=-1))
        kept = real[suppress(boxes[real], scores[real], self.layout.proposals)]
        return boxes[kept], features[kept], scores[kept]
