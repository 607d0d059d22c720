"""What grounding returns. Boxes are x1, y1, x2, y2 in displayed pixels, and times are in seconds."""

import io
from collections.abc import Iterable
from typing import Any, TypedDict

from PIL import Image

from vog import files
from vog.ground.pictures import draw
from vog.ground.saving import save
from vog.video.decode import Video
from vog.video.sources import open_video

NOTEBOOK_SIDE = 960


class Moment(TypedDict):
    frame: int
    time: float


class Box(Moment):
    box: list[float]


class ScoredBox(Box):
    score: float


class Track(TypedDict):
    id: int
    boxes: list[Box]  # one for each frame from its first to its last, except where it is hidden


class Words(TypedDict):
    text: str
    start: int  # characters of the sentence
    end: int
    found: bool


class Thing(Words):
    sentence: str
    score: float  # how likely it is to be there
    tracks: list[int]  # best guess first, even if it is not found
    shown: list[int]  # those of them that pictures and exports hold


class Role(Words):
    role: str
    things: list[int]  # places in the result's things
    groundable: bool
    boxes: list[ScoredBox]  # at the sampled frames


class Span(TypedDict):
    start: float
    end: float
    score: float


class Query(TypedDict):
    sentence: str
    verb: str
    lemma: str
    roles: list[Role]
    score: float  # how likely it is that the whole clause is shown
    found: bool
    spans: list[Span]  # best first. A clause that is not found has one, its best guess


class Result(dict[str, Any]):
    """The document that `vog ground --json` prints. Its keys are attributes too."""

    video: str | None  # None for frames in memory
    width: int
    height: int
    start: float
    end: float
    method: str
    model: str | None  # None for the shipped one
    threshold: float
    frames: list[Moment]  # those that the detector saw
    things: list[Thing]
    tracks: list[Track]
    queries: list[Query]

    source: Video | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def save(self, out: files.Location, overlay: bool = True, export: str | Iterable[str] = ()) -> None:
        """Write the files of `vog ground`."""
        save(self, out, overlay, export)

    def picture(self, frame: int | None = None) -> Image.Image:
        """A frame with its boxes: by default the middle of the first clause's best span."""
        video, span = self.source or open_video(self["video"]), self.queries[0]["spans"][0]
        frame = int(video.frame_at((span["start"] + span["end"]) / 2)) if frame is None else frame
        return draw(next(video.read([frame])), self, frame)

    def _repr_png_(self) -> bytes:
        picture, data = self.picture(), io.BytesIO()
        picture.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        picture.save(data, "PNG")
        return data.getvalue()
