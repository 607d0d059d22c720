"""A grounding result as an overlay video and as a contact sheet."""

import math
import shutil
import tempfile
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw

from vog import files
from vog.data.boxes import iou
from vog.report.drawing import Label, Mark, draw_marks, font, role_colour
from vog.video.decode import Video

OVERLAY_SIDES = 640, 1280  # the longer side: room for labels, and quick to encode
SHEET_FRAMES, SHEET_COLUMNS, SHEET_SIDE = 20, 5, 400
TICKS = 90_000


def track(role: dict[str, Any], frames: list[dict[str, Any]]) -> Callable[[float], np.ndarray | None]:
    """A role's box at any time: sliding between sampled boxes that overlap, else the nearest frame's."""
    known = {box["frame"]: np.array(box["box"]) for box in role["boxes"]}
    times = np.array([frame["time"] for frame in frames])

    def box_at(time: float) -> np.ndarray | None:
        place = float(np.interp(time, times, np.arange(len(times))))
        before, after, nearest = (
            known.get(frames[at(place)]["frame"]) for at in (math.floor, math.ceil, round)
        )
        if before is None or after is None or iou(before, after) == 0:
            return nearest
        return before + place % 1 * (after - before)

    return box_at


def _painter(
    result: dict[str, Any], side: int
) -> tuple[tuple[int, int], Callable[[Image.Image, float], None]]:
    """An even size with that longer side, and a function that draws a moment's boxes on such a picture."""
    shape = np.array([result["width"], result["height"]])
    size = np.maximum(np.round(shape * side / shape.max() / 2), 1).astype(int) * 2
    scale, several = np.tile(size / shape, 2), len(result["queries"]) > 1
    tracks = [
        (
            role["role"],
            f"{number}. " * several + f"{role['role']} {role['text']}",
            track(role, result["frames"]),
        )
        for number, query in enumerate(result["queries"], 1)
        for role in query["roles"]
        if role["found"]
    ]

    def paint(picture: Image.Image, time: float) -> None:
        boxes = [(role, label, box_at(time)) for role, label, box_at in tracks]
        size = max(14, min(picture.size) // 28)
        marks = (
            Mark((box * scale).tolist(), Label(label, size, role_colour(role)))
            for role, label, box in boxes
            if box is not None
        )
        draw_marks(picture, marks)

    return (int(size[0]), int(size[1])), paint


def _captioned(result: dict[str, Any], width: int, height: int, size: int) -> Image.Image:
    """An empty canvas of that size, with the queries written below it in their roles' colours."""
    words, top, step = [], height + size // 2, size * 3 // 2
    for number, query in enumerate(result["queries"], 1):
        parts = [("black", f"{number}.")] * (len(result["queries"]) > 1)
        for role in query["roles"]:
            note = " (not found)" * (role["groundable"] and not role["found"])
            parts.append((role_colour(role["role"]), f"[{role['role']}: {role['text']}{note}]"))
        left = margin = size // 2
        for colour, word in ((colour, word) for colour, text in parts for word in text.split()):
            length = round(font(size).getlength(word + " "))
            if left > margin and left + length > width:
                left, top = margin, top + step
            words.append(((left, top), word, colour))
            left += length
        top += step
    canvas = Image.new("RGB", (width, top + top % 2), "white")
    for place, word, colour in words:
        ImageDraw.Draw(canvas).text(place, word, colour, font(size))
    return canvas


def write_overlay(video: Video, result: dict[str, Any], url: str) -> None:
    """H.264 in yuv420p with its index first, which every browser plays. It has no sound."""
    size, paint = _painter(result, int(np.clip(max(video.width, video.height), *OVERLAY_SIDES)))
    canvas = _captioned(result, *size, size=max(size) // 40)
    first, last = video.frame_at(np.array([result["start"], max(result["start"], result["end"] - 1e-3)]))
    # FFmpeg reopens the file by name to move the index.
    with tempfile.NamedTemporaryFile() as spool:
        with av.open(spool.name, "w", "mp4", container_options={"movflags": "faststart"}) as container:
            rate = Fraction(len(video.times) / video.duration).limit_denominator(1001)
            stream = container.add_stream("libx264", rate, {"preset": "superfast"})
            encoder = stream.codec_context
            encoder.width, encoder.height = canvas.size
            encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, TICKS)
            encoder.colorspace = 6  # BT.601, as converted: players guess otherwise for HD
            tick = -1
            for time, picture in zip(
                video.times[first:], video.read(range(first, last + 1), size), strict=False
            ):
                paint(picture, time)
                canvas.paste(picture)
                frame = av.VideoFrame.from_image(canvas)
                tick = max(tick + 1, round((time - video.times[first]) * TICKS))
                frame.pts, frame.time_base = tick, Fraction(1, TICKS)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        with files.create(url) as file:
            shutil.copyfileobj(spool, file)


def write_sheet(video: Video, result: dict[str, Any], url: str) -> None:
    """The sampled frames in a grid; of a long video, some evenly spread ones."""
    frames = result["frames"][:: math.ceil(len(result["frames"]) / SHEET_FRAMES)]
    (width, height), paint = _painter(result, SHEET_SIDE * (1 if len(frames) > 2 else 2))
    columns = min(SHEET_COLUMNS, len(frames))
    sheet = _captioned(result, columns * width, math.ceil(len(frames) / columns) * height, size=20)
    pictures = video.read([frame["frame"] for frame in frames], (width, height))
    for place, (frame, picture) in enumerate(zip(frames, pictures, strict=True)):
        paint(picture, frame["time"])
        stamp = f"{frame['time']:.2f} s"
        ImageDraw.Draw(picture).text(
            (width - 4, height - 4), stamp, "white", font(14), "rd", stroke_width=2, stroke_fill="black"
        )
        sheet.paste(picture, (place % columns * width, place // columns * height))
    with files.create(url) as file:
        sheet.save(file, "JPEG", quality=90)
