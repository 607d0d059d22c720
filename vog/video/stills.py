"""Pictures as a video: one photo, the numbered frames of a folder, or frames in memory."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from vog import files
from vog.errors import UserError
from vog.video.decode import (
    BadVideo,
    Mode,
    Pixels,
    Size,
    Turn,
    Video,
    check_size,
    open_file,
    too_large,
    unreadable,
)

RATE = 25  # frames a second of pictures that have no clock, as in FFmpeg
FORMATS = "JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF"
EXIF_TURNS = {
    2: Turn(mirror=True),
    3: Turn(mirror=True, flip=True),
    4: Turn(flip=True),
    5: Turn(transpose=True),
    6: Turn(transpose=True, mirror=True),
    7: Turn(transpose=True, mirror=True, flip=True),
    8: Turn(transpose=True, flip=True),
}

type Still = str | Image.Image | np.ndarray  # a file's URL, or pixels


class NotAStill(BadVideo):
    """A file that is named as a photo, and that FFmpeg may yet read."""


class Stills(Video):
    """Opening reads the header of the first picture. Each is decoded when its pixels are asked for."""

    def __init__(self, url: str | None, stills: Sequence[Still], fps: float | None = None) -> None:
        self._stills, rate = stills, fps or RATE
        self._shape = shape_of(stills[0])
        super().__init__(url, *self._shape, np.arange(len(stills)) / rate, len(stills) / rate)

    def _digest(self, numbers: list[int]) -> str:
        digest = hashlib.sha256()
        for number in dict.fromkeys(numbers):
            if isinstance(still := self._stills[number], str):
                with open_file(still) as file:
                    digest.update(file.read())
            else:
                digest.update(self._load(number).tobytes())
        return digest.hexdigest()

    def _stored(self, numbers: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
        for number, repeats in groupby(numbers):
            picture = _Picture(cache(partial(self._load, number)))
            yield from ((number, picture) for _ in repeats)

    def _load(self, number: int) -> Image.Image:
        with _opened(self._stills[number]) as picture:
            if _shape(picture) != self._shape:
                raise BadVideo(
                    f"{self.name}: frame {number} is not of the first frame's size, {self.width} x "
                    f"{self.height}, or is turned otherwise. The frames of one video must agree."
                )
            if picture.mode.startswith("I;16"):  # Pillow would clip it
                return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8)).convert("RGB")
            return (picture.convert("RGBA") if picture.mode == "P" else picture).convert("RGB")


def shape_of(still: Still) -> tuple[Size, Turn]:
    with _opened(still) as picture:
        return _shape(picture)


def _shape(picture: Image.Image) -> tuple[Size, Turn]:
    if picture.format == "TIFF":  # Pillow turns these itself
        return picture.size, Turn()
    # The base class reads the header alone, where the PNG class would decode the picture.
    return picture.size, EXIF_TURNS.get(
        Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1), Turn()
    )


@dataclass
class _Picture(Pixels):
    load: Callable[[], Image.Image]

    def array(self, size: Size, mode: Mode) -> np.ndarray:
        return np.array(self.load().convert(mode).resize(size, Image.Resampling.BILINEAR))


@contextmanager
def _opened(still: Still) -> Iterator[Image.Image]:
    if not isinstance(still, str):
        yield _in_memory(still)
        return
    with open_file(still) as file:
        data = file if files.is_local(still) else io.BytesIO(file.read())  # so that an outage is not damage
        try:
            with Image.open(data, formats=_formats(still)) as picture:
                check_size(still, *picture.size)
                if picture.format in ("PNG", "WEBP", "AVIF") and getattr(picture, "is_animated", False):
                    raise NotAStill(f"{still} is an animation, and not one frame.")
                yield picture
        except UnidentifiedImageError:
            raise NotAStill(str(unreadable(still, "it is no picture"))) from None
        except Image.DecompressionBombError:
            raise too_large(still) from None
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # Pillow's readers differ
            raise unreadable(still, str(error).strip()) from error


def _formats(url: str) -> tuple[str, ...]:
    if not url.lower().endswith((".heic", ".heif")):
        return FORMATS
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return (*FORMATS, "HEIF")


def _in_memory(frame: object) -> Image.Image:
    if isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and _is_picture(frame.shape):
        frame = Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame)
    if not isinstance(frame, Image.Image) or 0 in frame.size:
        given = (
            f"{frame.dtype} {list(frame.shape)}" if isinstance(frame, np.ndarray) else type(frame).__name__
        )
        raise UserError(f"A frame must be a PIL image or a uint8 RGB array [height, width, 3], not {given}.")
    check_size("A frame", *frame.size)
    return frame


def _is_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and shape[2:] in ((), (1,), (3,), (4,))
