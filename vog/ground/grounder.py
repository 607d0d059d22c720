"""Ground sentences in a video."""

import math
import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from tqdm import tqdm

from vog.errors import UserError
from vog.ground.linking import link
from vog.ground.trained import Trained, open_run
from vog.ground.window import Window
from vog.ground.zero_shot import ZeroShot
from vog.language.clauses import Clause, Span
from vog.language.labeller import load_labeller
from vog.video.decode import Video
from vog.video.sources import open_video

KEPT_WINDOWS = 6
MIN_WINDOW = 0.1
# Not manner, time or purpose: "in slow motion" has a noun, but no box.
OBJECT_ROLES = re.compile(r"ARG[0-5A]|ARGM-(LOC|DIR|GOL|COM)")


def is_groundable(span: Span) -> bool:
    instrument = span.role == "ARGM-MNR" and span.words[0].lower() == "with"
    return bool(span.head and (instrument or OBJECT_ROLES.fullmatch(span.role)))


def check_settings(window: float, threshold: float | None) -> None:
    if not MIN_WINDOW <= window < math.inf:
        raise UserError(f"window={window} is not possible: it must be at least {MIN_WINDOW} seconds.")
    if threshold is not None and not 0 <= threshold < 1:
        raise UserError(f"threshold={threshold} is not possible: it must be from 0 to below 1.")


class VideoGrounder:
    """Load once, call many times. The last few windows' features are kept for further sentences.

    `model` is a run; without it, grounding is zero-shot. A video is cut into windows of about `window`
    seconds, and `frames` are sampled from each (10, or as many as the run was trained on).
    """

    def __init__(
        self,
        model: str | None = None,
        frames: int | None = None,
        window: float = 10.0,
        threshold: float | None = None,
        labeller: str = "rules",
    ) -> None:
        check_settings(window, threshold)
        self.model, self.window = model, window
        self.labeller = load_labeller(labeller)
        self.scorer = Trained(open_run(model), frames, threshold) if model else ZeroShot(frames, threshold)
        self._windows: dict[str, Window] = {}

    def __call__(
        self,
        video: str | os.PathLike[str] | Video,
        sentences: str | Sequence[str],
        start: float | None = None,
        end: float | None = None,
    ) -> dict[str, Any]:
        """The document that `vog ground --json` prints."""
        sentences = [sentences] if isinstance(sentences, str) else list(sentences)
        labelled = zip(sentences, self.labeller.label(sentences), strict=True)
        queries = [(sentence, query) for sentence, frames in labelled for query in frames]
        video = open_video(video)
        start, end = video.span(start, end)
        edges = np.linspace(start, end, max(1, round((end - start) / self.window)) + 1)

        sampled: dict[int, dict[str, Any]] = {}
        # By query and role, then by frame, since a short video repeats its frames.
        found: list[dict[Span, dict]] = [{span: {} for span in query.spans} for _, query in queries]
        for first, last in tqdm(list(pairwise(edges)), unit="window", disable=None, delay=5, leave=False):
            frames = video.sample(first, last, self.scorer.extractor.layout.frames).tolist()
            sampled |= {
                frame: {"frame": frame, "time": round(float(video.times[frame]), 6)} for frame in frames
            }
            window = self.extract(video, frames)
            for (_, query), boxes in zip(queries, found, strict=True):
                for role, place, box in self._ground(window, query):
                    boxes[role][frames[place]] = sampled[frames[place]] | box
        return {
            "video": video.url,
            "width": video.width,
            "height": video.height,
            "start": start,
            "end": end,
            "method": self.scorer.method,
            "model": self.model,
            "threshold": self.scorer.threshold,
            "frames": list(sampled.values()),
            "queries": [_describe(*query, boxes) for query, boxes in zip(queries, found, strict=True)],
        }

    def extract(self, video: Video, frames: list[int]) -> Window:
        key = video.fingerprint(frames)
        window = self._windows.pop(key, None) or Window.extract(video, frames, self.scorer.extractor)
        self._windows[key] = window
        if len(self._windows) > KEPT_WINDOWS:
            del self._windows[next(iter(self._windows))]
        return window

    def _ground(self, window: Window, query: Clause) -> list[tuple[Span, int, dict[str, Any]]]:
        """Each box that was found, with its role and its frame's place in the window."""
        roles = [span for span in query.spans if is_groundable(span)]
        if not roles or not window.valid.any():
            return []
        scores, boxes = self.scorer(window, query, roles), window.features.boxes
        return [
            (
                role,
                at,
                {
                    "box": boxes[at, best].astype(float).round(1).tolist(),
                    "score": float(f"{own[at, best]:.3g}"),
                },
            )
            for role, own, path in zip(roles, scores, link(scores, boxes), strict=True)
            for at, best in path.items()
        ]


def _describe(sentence: str, query: Clause, boxes: dict[Span, dict]) -> dict[str, Any]:
    document: dict[str, Any] = {"sentence": sentence} | query.to_json()
    for role, span in zip(document["roles"], query.spans, strict=True):
        role.update(groundable=is_groundable(span), found=bool(boxes[span]), boxes=list(boxes[span].values()))
    return document
