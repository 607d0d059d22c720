"""Whatever a user gives as one video, or as many."""

import math
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from PIL import Image

from vog import documents, files
from vog.errors import UserError
from vog.video.decode import BadVideo, Video
from vog.video.stills import NotAStill, Stills, shape_of

_PHOTOS = "jpe?g|png|webp|avif|hei[cf]|bmp|tiff?"
_FILMS = "mp4|m4v|mov|mkv|webm|avi|mpe?g|m?ts|m2ts|vob|flv|wmv|asf|ogv|3gp|mxf|y4m|gif|h?26[45]|hevc|mjpe?g"
PHOTO = re.compile(rf".*\.({_PHOTOS})", re.I | re.S)
MEDIA = re.compile(rf"[^.].*\.({_PHOTOS}|{_FILMS})", re.I | re.S)
NUMBERED = re.compile(rf"(|.*\D)(\d{{1,18}})\.({_PHOTOS})", re.I | re.S)
COMPARED_FRAMES = 8

type Source = str | os.PathLike[str] | Video | Image.Image | np.ndarray | Iterable[Image.Image | np.ndarray]


def open_video(source: Source, fps: float | None = None) -> Video:
    """A file or a folder of numbered frames, local or on S3; a picture; or frames in memory.

    `fps` is the rate of frames that have no clock of their own. Arrays are uint8 RGB [height, width, 3].
    """
    if fps is not None and not 0 < fps < math.inf:
        raise UserError(f"fps={fps} is not possible: it must be above 0.")
    if isinstance(source, Video):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_url(files.absolute(source), fps)
    is_one = isinstance(source, np.ndarray) and (
        source.ndim < 3 or (source.ndim == 3 and source.shape[2] <= 4)
    )
    frames = [source] if is_one or not isinstance(source, Iterable) else list(source)
    if not frames or any(isinstance(frame, str) for frame in frames):
        raise UserError("Give a video's path, or one or more frames as PIL images or uint8 arrays.")
    return Stills(None, frames, fps)  # type: ignore[arg-type]


def _open_url(url: str, fps: float | None) -> Video:
    if PHOTO.fullmatch(url):
        with suppress(NotAStill):
            return Stills(url, [url], fps)
    elif _is_folder(url):
        if not (frames := _numbered(files.listdir(url))):
            raise BadVideo(f"{url} is a folder, but not of one video's frames, such as 1.jpg, 2.jpg, ...")
        return Stills(url, [files.join(url, frame[0]) for frame in frames], fps)
    from vog.video.containers import VideoFile  # a photo needs no PyAV

    return VideoFile(url, fps)


def _is_folder(url: str) -> bool:
    filesystem, path = files.filesystem(url)
    with files.explained(url):
        return filesystem.isdir(path)


def _numbered(names: list[str]) -> list[re.Match[str]]:
    """A folder's media in numeric order, if all are pictures whose names differ only in a number."""
    media = [name for name in names if MEDIA.fullmatch(name)]
    frames = [match for name in media if (match := NUMBERED.fullmatch(name))]
    if len({frame[1] for frame in frames}) != 1 or len({int(frame[2]) for frame in frames}) != len(media):
        return []
    return sorted(frames, key=lambda frame: int(frame[2]))


def _is_one_video(folder: str, names: list[str]) -> bool:
    """Photos have numbers too, but after IMG_ or DSC, or in uneven steps, or they differ in size."""
    frames = _numbered(names)
    if len(frames) < 2 or (frames[0][1] and "frame" not in frames[0][1].lower()):
        return False
    steps = Counter(int(second[2]) - int(first[2]) for first, second in pairwise(frames))
    step, count = steps.most_common(1)[0]
    if count < 0.9 * steps.total() or (step > 1 and count < 2):
        return False
    shapes = set()
    for frame in frames[:: math.ceil(len(frames) / COMPARED_FRAMES)]:
        with suppress(BadVideo):  # it is named when it is read
            shapes.add(shape_of(files.join(folder, frame[0])))
    return len(shapes) == 1


@dataclass
class Listing:
    videos: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # names in the folder that are no videos


def list_videos(source: str | os.PathLike[str], nested: bool = False) -> Listing | None:
    """The videos of a folder, an s3:// prefix or a .txt file; None if `source` is itself one video.

    A folder of frames is one video. With `nested`, other folders inside are searched too.
    """
    url = files.absolute(source)
    if _is_folder(url):
        if _is_one_video(url, names := files.listdir(url)):
            return None
        listing = Listing()
        _search(url, "", names, nested, listing)
    elif url.lower().endswith(".txt"):
        listing = Listing(_listed(url))
    else:
        return None
    if not listing.videos:
        raise UserError(f"{url} has no videos. Give a video, a folder of them, or a .txt file of paths.")
    return listing


def _search(root: str, inner: str, names: list[str], nested: bool, listing: Listing) -> None:
    for name in names:
        url = files.join(root, inner + name)
        if MEDIA.fullmatch(name):
            listing.videos.append(url)
            continue
        inside = files.listdir(url) if name[0] != "." and _is_folder(url) else []
        if _is_one_video(url, inside):
            listing.videos.append(url)
        # Neither a link, which may lead in a circle, nor a folder of vog's own results.
        elif (
            nested and inside and files.absolute(url) == url and not any(n.startswith(".vog") for n in inside)
        ):
            _search(root, f"{inner}{name}/", inside, nested, listing)
        else:
            listing.ignored.append(inner + name)


def _listed(url: str) -> list[str]:
    videos = []
    for number, line in enumerate(documents.read_text(url).splitlines(), 1):
        if (line := line.strip("\ufeff").strip()) and not line.startswith("#"):
            quoted = re.fullmatch(r"""(["'])(.+?)\1\s*(#.*)?""", line)
            with documents.errors_at(f"{url}, line {number}"):
                path = resolve(quoted[2] if quoted else line, url)
                if not quoted and " #" in line.expandtabs() and not files.exists(path):  # "take #2.mp4"
                    path = resolve(re.split(r"\s#(?!\S*\.\w+(?:\s|$))", line)[0], url)
            videos.append(path)
    return videos


def resolve(path: str, listed_in: str) -> str:
    """A path that a file names is relative to that file. A backslash is Windows' separator."""
    if "\0" in path:
        raise UserError("a path cannot hold a NUL character.")
    folder, path = posixpath.dirname(files.absolute(listed_in)), path.strip().replace("\\", "/")
    return files.absolute(posixpath.join(folder, os.path.expanduser(path)) if files.is_local(path) else path)  # noqa: PTH111
