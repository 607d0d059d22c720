"""A result's video with its boxes, as MP4. They are drawn on YUV planes, since RGB would double the time."""

import shutil
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import IO

import av
import numpy as np
from PIL import Image

from vog import files
from vog.report.drawing import Label, Patch, lettering
from vog.report.objects import Document, frame_range, happens
from vog.report.painter import Painter, caption
from vog.video.decode import Video

TICKS = 90_000
_BT709, _BT601, _LIMITED = 1, 6, 1  # FFmpeg's numbers for two colour matrices, and for values from 16 to 235

Planes = list[np.ndarray]  # Y [H, W], then U and V [H / 2, W / 2]


def encode_overlay(
    video: Video, result: Document, painter: Painter, file: IO[bytes], captioned: bool, **x264: str
) -> None:
    """H.264 in yuv420p with its index first, which every browser plays. It has no sound."""
    rate = Fraction(video.rate).limit_denominator(1001)
    # FFmpeg reopens the file by name to move the index.
    with tempfile.NamedTemporaryFile() as spool:
        with (
            files.explained(spool.name, "write"),
            av.open(spool.name, "w", "mp4", container_options={"movflags": "faststart"}) as container,
        ):
            stream = container.add_stream("libx264", rate, x264)
            encoder = stream.codec_context
            for frame in _painted(video, result, painter, captioned):
                if not encoder.is_open:
                    encoder.width, encoder.height = frame.width, frame.height
                    encoder.pix_fmt, encoder.time_base = "yuv420p", frame.time_base
                    encoder.colorspace, encoder.color_range = frame.colorspace, _LIMITED
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        shutil.copyfileobj(spool, file)


def _painted(video: Video, result: Document, painter: Painter, captioned: bool) -> Iterator[av.VideoFrame]:
    """The caption is above the picture, where a player's controls are not."""
    (width, height), queries = painter.size, result["queries"]
    first, last = frame_range(video, result)

    @lru_cache(16)
    def heading(lit: tuple[bool, ...], matrix: int) -> Planes:
        return _converted(caption(queries, lit, width, max(13, width // 50)), matrix)

    tick = -1
    for decoded in video.at(range(first, last + 1)):
        time, source = decoded.time, decoded.yuv(painter.size)
        matrix = _BT709 if source.colorspace == _BT709 else _BT601
        above = heading(tuple(happens(query, time) for query in queries), matrix) if captioned else []
        frame = av.VideoFrame(width, height + (len(above[0]) if above else 0), "yuv420p")
        planes, picture = _planes(frame), []
        for plane, pixels in zip(planes, _planes(source), strict=True):
            picture.append(plane[-len(pixels) :])
            picture[-1][:] = pixels
        for plane, pixels in zip(planes, above, strict=False):
            plane[: len(pixels)] = pixels
        for patch in painter.patches(decoded.number):
            _paste(picture, patch, matrix)
        tick = max(tick + 1, round((time - video.times[first]) * TICKS))
        frame.pts, frame.time_base, frame.colorspace = tick, Fraction(1, TICKS), matrix
        yield frame


def _planes(frame: av.VideoFrame) -> Planes:
    rows = (np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size) for plane in frame.planes)  # type: ignore[call-overload]
    return [row[: plane.height, : plane.width] for row, plane in zip(rows, frame.planes, strict=True)]


def _converted(image: Image.Image, matrix: int) -> Planes:
    name = "ITU709" if matrix == _BT709 else "ITU601"
    return _planes(av.VideoFrame.from_image(image).reformat(format="yuv420p", dst_colorspace=name))


@lru_cache(256)
def _fill(fill: str | Label, matrix: int) -> Planes:
    if isinstance(fill, Label):
        return _converted(lettering(fill), matrix)
    return [plane[:1, :1] for plane in _converted(Image.new("RGB", (16, 16), fill), matrix)]


def _paste(planes: Planes, patch: Patch, matrix: int) -> None:
    left, top, right, bottom = patch.area
    for plane, pixels, step in zip(planes, _fill(patch.fill, matrix), (1, 2, 2), strict=True):
        target = plane[top // step : bottom // step, left // step : right // step]
        target[:] = pixels[: target.shape[0], : target.shape[1]]
