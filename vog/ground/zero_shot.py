"""Ground with no training. The detector finds a role's noun; the encoder says which of them is meant."""

import numpy as np
from PIL import Image

from vog.ground.window import Window
from vog.language.clauses import Clause, Span
from vog.video.extractor import Extractor, describe, suppress
from vog.video.nouns import PEOPLE

THRESHOLD = 0.15  # on the detector's score; docs/ground.md has its error rates
PROPOSALS = 100
CANDIDATES = 4  # of a role in a frame
WEAKER = 0.5  # once a noun is known to be there, this share of the threshold is enough in other frames
RIVAL = 0.2  # a candidate has at least this share of the best one's score
PART = 0.6  # a box with less than this share of the score of one around it is a part of that
CROPS = 12  # embedded for a role in a window, which bounds the time that a sentence takes
SIMILARITY_WEIGHT = 100.0  # about the encoders' own logit scale
SIDE_WEIGHT = 20.0


class ZeroShot:
    """Scores [R, F, P] of a query's roles; 0 rules a proposal out."""

    method = "zero-shot"

    def __init__(
        self, frames: int | None, threshold: float | None, extractor: Extractor | None = None
    ) -> None:
        self.extractor = extractor or Extractor(describe(10 if frames is None else frames, PROPOSALS))
        self.threshold = THRESHOLD if threshold is None else threshold

    def __call__(self, window: Window, query: Clause, roles: list[Span]) -> np.ndarray:
        # Who acts shows in the whole clause. The other roles have only their own words.
        clause = " ".join(span.text for span in query.spans)
        return np.stack(
            [self._score(window, role, clause if role is roles[0] else role.text) for role in roles]
        )

    def detect(self, features: np.ndarray, noun: str) -> np.ndarray:
        """The detector's scores of features [..., D]."""
        detector = self.extractor.detector
        nouns = detector.embed_nouns([noun, "person"] if PEOPLE.fullmatch(noun) else [noun])
        return detector.probabilities(features, nouns).max(axis=-1)

    def _score(self, window: Window, role: Span, text: str) -> np.ndarray:
        boxes, found = window.features.boxes, self.detect(window.features.features, role.head) * window.valid
        if found.max() <= self.threshold:
            return np.zeros_like(found)
        words = {word.lower() for word in role.words}
        side = ("right" in words) - ("left" in words)
        # The detector is surest of whole, distant people; a sentence is seldom about those.
        salience = found * np.sqrt((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1))
        candidates = np.zeros(found.shape, bool)
        for frame, scores in enumerate(found):
            good = _distinct(boxes[frame], scores, max(WEAKER * self.threshold, RIVAL * scores.max()))
            candidates[frame, good[np.argsort(-salience[frame, good])[: None if side else CANDIDATES]]] = True
        if candidates.sum(axis=-1).max() < 2:
            return found * candidates
        if side:  # the encoder cannot tell a crop's place
            fit = SIDE_WEIGHT * side * boxes[..., ::2].mean(axis=-1) / window.size[0]
        else:
            fit = SIMILARITY_WEIGHT * self._similarity(window, candidates, text)
        return found * np.exp(np.where(candidates, fit.astype(float) - fit[candidates].max(), -np.inf))

    def _similarity(self, window: Window, candidates: np.ndarray, text: str) -> np.ndarray:
        """Of the text to each candidate's crop [F, P]. Frames past the budget get the average."""
        contested = np.flatnonzero(candidates.sum(axis=-1) > 1)
        count = min(len(contested), CROPS // candidates.sum(axis=-1).max())
        frames = contested[((np.arange(count) + 0.5) * len(contested) / count).astype(int)]
        keys = [(int(frame), int(box)) for frame in frames for box in np.flatnonzero(candidates[frame])]
        encoder = self.extractor.encoder
        if new := [key for key in keys if key not in window.crops]:
            embeddings = encoder.embed_pictures([_crop(window, *key) for key in new])
            window.crops.update(zip(new, embeddings, strict=True))
        known = np.stack([window.crops[key] for key in keys]) @ encoder.embed_texts([text.lower()])[0]
        similarity = np.full(candidates.shape, known.mean())
        similarity[tuple(zip(*keys, strict=True))] = known
        return similarity


def _distinct(boxes: np.ndarray, scores: np.ndarray, least: float) -> np.ndarray:
    """The boxes above that score, but for copies and parts: a hand scores a little as a person."""
    good = np.flatnonzero(scores > least)
    good = good[suppress(boxes[good], scores[good], len(good), 0.4)]
    low, high = boxes[good, None, :2], boxes[good, None, 2:]
    shared = (np.minimum(high, boxes[good, 2:]) - np.maximum(low, boxes[good, :2])).clip(0).prod(axis=-1)
    inside = shared > 0.7 * (high - low).prod(axis=-1)
    return good[~(inside & (scores[good, None] < PART * scores[good])).any(axis=-1)]


def _crop(window: Window, frame: int, proposal: int) -> Image.Image:
    """The box with some surroundings, which show what is being done."""
    picture = window.pictures[frame]
    low, high = window.features.boxes[frame, proposal].reshape(2, 2) / window.size * picture.size
    reach = 0.6 * np.maximum(high - low, 0.75 * (high - low).max())
    left, top = np.floor((low + high) / 2 - reach).clip(0)
    right, bottom = np.minimum(np.ceil((low + high) / 2 + reach), picture.size)
    return picture.crop((left, top, right, bottom))
