"""A grounding result as an overlay video, as a contact sheet and on one picture."""

import math

import numpy as np
from PIL import Image

from vog import files
from vog.report.drawing import paste, stamp
from vog.report.objects import Document, happens
from vog.report.overlay import encode_overlay
from vog.report.painter import Painter, caption, fitted
from vog.video.decode import Video

OVERLAY_SIDES = 640, 1280  # the longer side: room for labels, and quick to encode
QUICK = {"preset": "ultrafast", "crf": "25"}  # a third quicker than the next preset, for a quarter more bytes
SHEET_FRAMES, SHEET_COLUMNS, SHEET_SIDE = 20, 5, 400


def draw(picture: Image.Image, result: Document, frame: int) -> Image.Image:
    """A copy of that frame's picture, which may have any size, with the boxes and their labels."""
    picture = picture.convert("RGB")
    paste(picture, Painter(result, picture.size).patches(frame))
    return picture


def write_overlay(video: Video, result: Document, url: files.Location) -> None:
    size = fitted(result, int(np.clip(max(result["width"], result["height"]), *OVERLAY_SIDES)))
    with files.create(url) as file:
        encode_overlay(video, result, Painter(result, size), file, captioned=True, **QUICK)


def write_sheet(video: Video, result: Document, url: files.Location) -> None:
    """Frames in a grid, under the caption."""
    frames, queries = _sheet_frames(video, result), result["queries"]
    width, height = size = fitted(result, SHEET_SIDE * (1 if len(frames) > 2 else 2))
    painter, columns = Painter(result, size), min(SHEET_COLUMNS, len(frames))
    heading = caption(queries, [query["found"] for query in queries], columns * width, 20)
    sheet = Image.new(
        "RGB", (heading.width, heading.height + math.ceil(len(frames) / columns) * height), "white"
    )
    sheet.paste(heading)
    for place, (frame, picture) in enumerate(zip(frames, video.read(frames, size), strict=True)):
        paste(picture, painter.patches(frame))
        stamp(picture, f"{video.times[frame]:.2f} s", 14)
        sheet.paste(picture, (place % columns * width, heading.height + place // columns * height))
    with files.create(url) as file:
        sheet.save(file, "JPEG", quality=90)


def _sheet_frames(video: Video, result: Document) -> list[int]:
    """The sampled frames. Of many, most are taken from where something happens."""
    during: list[int] = []
    idle: list[int] = []
    for frame in result["frames"]:
        is_during = any(happens(query, frame["time"]) for query in result["queries"])
        (during if is_during else idle).append(frame["frame"])
    if not during:  # a short span can lie between two sampled frames
        spans = [span for query in result["queries"] if query["found"] for span in query["spans"]]
        middles = video.frame_at(np.array([(span["start"] + span["end"]) / 2 for span in spans]))
        during = middles.tolist()
    chosen = _spread(during, SHEET_FRAMES - min(len(idle), SHEET_FRAMES // 4))
    return sorted({*chosen, *_spread(idle, SHEET_FRAMES - len(chosen))})


def _spread(frames: list[int], most: int) -> list[int]:
    return [frames[place] for place in np.linspace(0, len(frames) - 1, min(most, len(frames)), dtype=int)]
