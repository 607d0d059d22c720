"""The page of `vog search --out`: each hit as a short clip with its boxes, and a timeline for each video."""

import io
import logging
import posixpath
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from vog import files
from vog.report.drawing import paste
from vog.report.objects import Document
from vog.report.overlay import encode_overlay
from vog.report.page import Page
from vog.report.painter import Painter, fitted
from vog.video.decode import BadVideo
from vog.video.sources import open_video

PAGE = "index.html"
CLIP_SECONDS, CLIP_SIDE, LETTERS = 8.0, 480, 17
MAX_CLIPS = 100  # each is inside the page; later hits are listed without one

log = logging.getLogger(__name__)


def write_page(search: Document, out: files.Location) -> str:
    """Write the page into the folder `out`, and return its URL.

    `search` has the `sentence`, the `index`, the `hits`, and the duration of each of the `videos` by its URL.
    """
    page, hits = Page("search", files.join(files.absolute(out), PAGE)), search["hits"]
    timelines: dict[str, list[tuple[int, Document]]] = {}
    for rank, hit in enumerate(hits, 1):
        timelines.setdefault(hit["video"], []).append((rank, hit))
    page.write(
        search=search,
        words=_coloured(search["sentence"], hits[0]["queries"] if hits else []),
        timelines=timelines,
        clips=_clips(hits),
        clip_seconds=CLIP_SECONDS,
        name=posixpath.basename,
        clock=_clock,
    )
    return page.url


def _coloured(sentence: str, queries: list[Document]) -> list[tuple[str, str | None]]:
    """The sentence in pieces, each with the role of the shortest phrase that holds it."""
    roles = [role for query in queries if query["sentence"] == sentence for role in query["roles"]]
    roles.sort(key=lambda role: role["end"] - role["start"])
    edges = sorted({0, len(sentence), *(role[edge] for role in roles for edge in ("start", "end"))})
    return [
        (
            sentence[start:end],
            next((role["role"] for role in roles if role["start"] <= start < role["end"]), None),
        )
        for start, end in pairwise(edges)
    ]


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else minutes
    return f"{hours}:{tenths / 10:04.1f}"


def _clips(hits: list[Document]) -> Iterator[tuple[Document, dict[str, Any]]]:
    for hit in hits[:MAX_CLIPS]:
        try:
            yield hit, _clip(hit)
        except BadVideo as error:
            log.warning("A hit has no clip: %s", error)
            yield hit, {"missing": "The video cannot be read. It may have moved since it was indexed."}
    for hit in hits[MAX_CLIPS:]:
        yield hit, {"missing": f"Only the first {MAX_CLIPS} hits have a clip."}


def _clip(hit: Document) -> dict[str, Any]:
    video, mp4 = open_video(hit["video"]), io.BytesIO()
    painter = Painter(hit, fitted(hit, CLIP_SIDE), LETTERS)
    start, end = hit["start"], min(hit["end"], hit["start"] + CLIP_SECONDS)
    if start >= video.duration:
        raise BadVideo(f"{video.url} is shorter than when it was indexed.")
    encode_overlay(video, {**hit, "end": end}, painter, mp4, captioned=False, preset="veryfast", crf="27")
    middle = video.frame_at(np.array([(start + end) / 2])).item()
    [poster] = video.read([middle], painter.size)
    paste(poster, painter.patches(middle))
    return {"mp4": mp4.getvalue(), "poster": poster}
