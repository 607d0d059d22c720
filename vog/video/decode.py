"""Frames of a video as a player shows them: turned, with square pixels, timed from the first frame."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from vog import files
from vog.errors import UserError

if TYPE_CHECKING:
    import av

MAX_SIDE = 8192
BT601 = 6

Size = tuple[int, int]  # width, height
Mode = Literal["L", "RGB"]


class Pixels(ABC):
    """A frame as it is stored, before any turn."""

    @abstractmethod
    def array(self, size: Size, mode: Mode) -> np.ndarray: ...

    def yuv(self, size: Size) -> av.VideoFrame | None:
        """None if there is no quicker way than through RGB."""
        return None


class BadVideo(UserError):
    """A fault of one video, which does not stop the others."""


def unreadable(name: str, cause: str) -> BadVideo:
    return BadVideo(f"{name} cannot be read as a video: {cause}. Check the path, or copy it again.")


def too_large(name: str) -> BadVideo:
    return BadVideo(f"{name} has more pixels than {MAX_SIDE} x {MAX_SIDE}. Scale it down.")


@contextmanager
def open_file(url: str) -> Iterator[IO[bytes]]:
    filesystem, path = files.filesystem(url)
    with files.explained(url):
        try:
            with filesystem.open(path, "rb") as file:
                yield file
        except OSError as error:
            if not files.is_local(url) and not isinstance(error, FileNotFoundError):
                raise  # an outage, or refused credentials: no fault of this video
            raise unreadable(url, error.strerror or "no such file") from error


def check_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_SIDE**2:
        raise too_large(name)


@dataclass(frozen=True)
class Turn:
    """What a player does to a stored picture, in this order."""

    transpose: bool = False
    mirror: bool = False
    flip: bool = False

    def size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.transpose else size

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return np.ascontiguousarray(pixels[:: -1 if self.flip else 1, :: -1 if self.mirror else 1])

    @property
    def steps(self) -> list[int]:
        """In Pillow's codes, which fingerprints hold."""
        codes = Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
        needed = self.transpose, self.mirror, self.flip
        return [int(code) for code, on in zip(codes, needed, strict=True) if on]


@dataclass(frozen=True)
class Frame:
    """Pixels are made when they are asked for, at the video's size unless another is given."""

    number: int
    time: float
    video: Video = field(repr=False)
    _stored: Pixels = field(repr=False)

    def grey(self, size: Size | None = None) -> np.ndarray:
        """uint8 [H, W]"""
        return self._pixels(size, "L")

    def rgb(self, size: Size | None = None) -> np.ndarray:
        """uint8 [H, W, 3]"""
        return self._pixels(size, "RGB")

    def image(self, size: Size | None = None) -> Image.Image:
        return Image.fromarray(self.rgb(size))

    def yuv(self, size: Size) -> av.VideoFrame:
        """To draw on and encode: yuv420p in limited range, tagged with its colorspace. Sides must be even."""
        import av

        if self.video.turn == Turn() and (frame := self._stored.yuv(size)):
            return frame
        frame = av.VideoFrame.from_ndarray(self.rgb(size)).reformat(
            format="yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG"
        )
        frame.colorspace = BT601
        return frame

    def _pixels(self, size: Size | None, mode: Mode) -> np.ndarray:
        video = self.video
        return video.turn(self._stored.array(video.turn.size(size or (video.width, video.height)), mode))


class Video(ABC):
    """What `open_video` returns. It holds no open file and no pixels of a file."""

    def __init__(self, url: str | None, stored: Size, turn: Turn, times: np.ndarray, duration: float) -> None:
        self.url = url  # None for frames in memory
        self.name = url or "the frames given"
        self.turn, self.times, self.duration = turn, times, duration
        self.width, self.height = turn.size(stored)

    @abstractmethod
    def _stored(self, numbers: Iterable[int]) -> Iterator[tuple[int, Pixels]]: ...

    @abstractmethod
    def _digest(self, numbers: list[int]) -> str: ...

    def __len__(self) -> int:
        return len(self.times)

    @property
    def rate(self) -> float:
        """Frames a second, on average."""
        return len(self) / self.duration

    def fit(self, longest: int) -> Size:
        """The video's size, shrunk if need be so that neither side exceeds `longest`."""
        scale = min(1, longest / max(self.width, self.height))
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))

    def frame_at(self, seconds: np.ndarray | float) -> np.ndarray:
        """The number of the frame on screen at each time."""
        return np.asarray(np.maximum(np.searchsorted(self.times, seconds + 1e-6, side="right") - 1, 0))

    def span(self, start: float | None, end: float | None) -> tuple[float, float]:
        """The part of a time range that the video covers."""
        first, last = start or 0.0, self.duration if end is None else min(end, self.duration)
        if not 0 <= first < last:
            raise BadVideo(
                f"{self.name}: nothing lies between start={start} and end={end}. "
                f"Give a start before the end, within the video's {self.duration:.2f} seconds."
            )
        return first, last

    def numbers(self, start: float | None = None, end: float | None = None) -> range:
        """The frames that are on screen from `start` until just before `end`."""
        start, end = self.span(start, end)
        first = int(self.frame_at(start)) if start else 0
        return range(first, max(first + 1, int(np.searchsorted(self.times, end - 1e-6))))

    def sample(self, start: float, end: float, count: int) -> np.ndarray:
        """Frame numbers at the midpoints of `count` equal parts, as in ActivityNet-Entities."""
        return self.frame_at(start + (np.arange(count) + 0.5) * (end - start) / count)

    def frames(self, start: float | None = None, end: float | None = None) -> Iterator[Frame]:
        """One pass over the video, or over a span of it in seconds."""
        return self.at(self.numbers(start, end))

    def at(self, numbers: Iterable[int]) -> Iterator[Frame]:
        """The frames of these numbers, which may repeat. Ascending order is the quickest."""
        for number, stored in self._stored(map(self._checked, numbers)):
            yield Frame(number, float(self.times[number]), self, stored)

    def read(self, numbers: Iterable[int], size: Size | None = None) -> Iterator[Image.Image]:
        return (frame.image(size) for frame in self.at(numbers))

    def fingerprint(self, numbers: list[int]) -> str:
        """Changes when the pictures of these frames do, and not with the file's name or date."""
        geometry = [*self.turn.size((self.width, self.height)), *self.turn.steps]
        return hashlib.sha256(f"{self._digest(numbers)} {geometry} {numbers}".encode()).hexdigest()[:32]

    def _checked(self, number: int) -> int:
        if not 0 <= number < len(self):
            raise BadVideo(f"{self.name} has no frame {number}: its frames are 0 to {len(self) - 1}.")
        return int(number)
