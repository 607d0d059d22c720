"""Ground sentences in a video."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vog import files
from vog.errors import UserError
from vog.ground.decoder import Decoder
from vog.ground.footage import Footage
from vog.ground.question import Question
from vog.ground.result import Result
from vog.ground.scoring import Scorer
from vog.language.labeller import load_labeller
from vog.perception.sam import Sam
from vog.run import SHIPPED, Run
from vog.video.decode import Video
from vog.video.sources import Source, open_video

KEPT_VIDEOS = 6
MIN_WINDOW, MAX_FRAMES = 0.1, 100


def check_settings(frames: int | None, window: float, threshold: float | None) -> None:
    if frames is not None and not 1 <= frames <= MAX_FRAMES:
        raise UserError(f"frames={frames} is not possible: it must be from 1 to {MAX_FRAMES}.")
    if not MIN_WINDOW <= window < math.inf:
        raise UserError(f"window={window} is not possible: it must be at least {MIN_WINDOW} seconds.")
    if threshold is not None and not 0 <= threshold < 1:
        raise UserError(f"threshold={threshold} is not possible: it must be from 0 to below 1.")


class VideoGrounder:
    """Load once, call many times. The last few videos are kept, so a further sentence extracts nothing.

    `model` is a run, and by default the shipped one. The detector sees the frames where the picture changes,
    or if `frames` is given, that many in each `window` of seconds. What scores above `threshold` is found.
    Without `tighten`, tracks keep the detector's rougher boxes, and watching is quicker.
    """

    def __init__(
        self,
        model: files.Location | None = None,
        frames: int | None = None,
        window: float = 10.0,
        threshold: float | None = None,
        labeller: files.Location = "rules",
        tighten: bool = True,
    ) -> None:
        check_settings(frames, window, threshold)
        self.model, self.window = None if model is None else str(model), window
        self.labeller = load_labeller(str(labeller))
        self.scorer = Scorer(Run.open(SHIPPED if model is None else model))
        self.extractor = self.scorer.extractor
        # The paper's model looks across frames, so it needs as many as it was trained on.
        self.frames = frames or (None if self.scorer.is_calibrated else self.extractor.layout.frames)
        self.threshold = self.scorer.threshold if threshold is None else threshold
        self.outliner = Sam() if tighten and self.scorer.is_calibrated else None
        self._watched: dict[tuple, Footage] = {}

    def __call__(
        self,
        video: Source,
        sentences: str | Sequence[str],
        start: float | None = None,
        end: float | None = None,
        fps: float | None = None,
    ) -> Result:
        """`video` is a path or an s3:// URL, a picture, or frames in memory at `fps` frames a second."""
        question, video = self.ask(sentences), open_video(video, fps)
        result = self.answer(question, self.watch(video, start, end))
        result.source = video
        return result

    def ask(self, sentences: str | Sequence[str]) -> Question:
        if not (sentences := [sentences] if isinstance(sentences, str) else list(sentences)):
            raise UserError("Give at least one sentence.")
        return Question.of(self.labeller.parse(sentences), self.extractor.embed)

    def watch(self, video: Video, start: float | None = None, end: float | None = None) -> Footage:
        start, end = video.span(start, end)
        key = video.url, start, end, video.fingerprint(list(video.numbers(start, end)))
        if (footage := self._watched.pop(key, None)) is None:
            keyframes = self._keyframes(video, start, end)
            footage = Footage.watch(video, self.extractor, start, end, keyframes, self.outliner)
        self._watched[key] = footage
        if len(self._watched) > KEPT_VIDEOS:
            del self._watched[next(iter(self._watched))]
        return footage

    def answer(self, question: Question, footage: Footage) -> Result:
        """It needs no pixels, so `footage` can come from an index."""
        return self.finish(*self.decoders(question, footage))

    def decoders(self, question: Question, *footages: Footage) -> list[Decoder]:
        """The first half of `answer`, which tells when each clause happens."""
        scored = zip(footages, self.scorer(question, *footages), strict=True)
        return [Decoder(question, footage, scores, self.threshold) for footage, scores in scored]

    def finish(self, decoder: Decoder) -> Result:
        """The second half, which makes the tracks."""
        facts = {
            name: getattr(decoder.footage, name) for name in ("video", "width", "height", "start", "end")
        }
        method = {"method": "trained", "model": self.model, "threshold": self.threshold}
        return Result(facts | method | decoder())

    def _keyframes(self, video: Video, start: float, end: float) -> list[int] | None:
        if self.frames is None:
            return None
        edges = np.linspace(start, end, max(1, round((end - start) / self.window)) + 1)
        return [int(frame) for part in pairwise(edges) for frame in video.sample(*part, self.frames)]
