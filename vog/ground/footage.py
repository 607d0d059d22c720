"""A watched video: all that any sentence about it needs. N is a keyframe's regions."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from vog.data.schema import Layout
from vog.model.detections import appearance
from vog.perception.extractor import Extractor
from vog.perception.parts import Keyframe, Outliner, Regions
from vog.progress import bar
from vog.tracking.chunks import Chunk
from vog.tracking.watch import watch
from vog.video.decode import Video

CHUNK_KEYFRAMES = 10


class _RegionsOnDisk:
    """Their features wait in a temporary file, so that memory does not grow with the video."""

    def __init__(self, regions: Regions, layout: Layout, file: IO[bytes]) -> None:
        self.boxes, self.scores, self.segment = regions.boxes, regions.scores, regions.segment
        self.tight = regions.tight
        self.layout, self.file, self.offset, self.size = layout, file, file.tell(), regions.features.nbytes
        file.write(regions.features.tobytes())
        file.flush()

    @property
    def features(self) -> np.ndarray:
        data = os.pread(self.file.fileno(), self.size, self.offset)
        return np.frombuffer(data, np.float16).reshape(-1, self.layout.proposal_width)

    @property
    def looks(self) -> np.ndarray:
        return appearance(self.features, self.layout)


@dataclass
class Footage:
    video: str | None
    width: int
    height: int
    start: float
    end: float
    chunks: list[Chunk[Regions]]  # in order, from `start` to `end`

    @classmethod
    def watch(
        cls,
        video: Video,
        extractor: Extractor,
        start: float,
        end: float,
        keyframes: Iterable[int] | None = None,
        outliner: Outliner | None = None,
    ) -> Self:
        """Without `keyframes`, the detector sees the frames where the picture changes."""
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as its regions do)

        def look(keys: Iterable[Keyframe]) -> Iterator[Regions]:
            for regions in extractor.regions(keys, outliner):
                yield _RegionsOnDisk(regions, extractor.layout, file)  # type: ignore[misc]

        chunks, most = [], max(extractor.layout.frames, CHUNK_KEYFRAMES)
        frames = len(video.numbers(start, end))
        with bar(desc="Watching", unit="frame", total=frames, delay=5, leave=False) as progress:
            for chunk in watch(video, look, start, end, keyframes, most, density=keyframes is None):
                chunks.append(chunk)
                progress.update(len(chunk.frames))
        return cls(video.url, video.width, video.height, start, end, chunks)
