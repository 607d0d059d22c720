"""`vog ground`: one video in this process, or many on Ray Data, with the results written to a folder."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from vog import documents, files
from vog.errors import UserError
from vog.export import check_formats
from vog.ground.grounder import VideoGrounder
from vog.ground.saving import SUMMARY, drafting, save, write
from vog.run import locate
from vog.video.decode import BadVideo
from vog.video.sources import list_videos, open_video

__all__ = ["ground", "save"]


class _Worker:
    def __init__(self, settings: dict[str, Any], outputs: tuple[bool, list[str]], *request: Any) -> None:
        self.grounder, self.outputs, self.request = VideoGrounder(**settings), outputs, request

    def __call__(self, items: list[dict[str, str]]) -> dict[str, str]:
        failures = {}
        for item in items:
            try:
                result = self.grounder(item["video"], *self.request)
                write(result, files.subfolder(item["draft"], item["id"]), *self.outputs)
            except BadVideo as error:
                failures[item["id"]] = str(error)
        return failures


def ground(
    videos: files.Location,
    sentences: str | Sequence[str],
    out: files.Location,
    start: float | None = None,
    end: float | None = None,
    overlay: bool = True,
    export: str | Iterable[str] = (),
    **settings: Any,
) -> dict[str, Any]:
    """`videos` is a video, a folder of them or a .txt list of them; `settings` are VideoGrounder's."""
    videos, out, export = files.absolute(videos), files.absolute(out), check_formats(export)
    if settings.get("model"):
        settings["model"] = locate(settings["model"])
    if (listed := list_videos(videos)) is None:
        video, grounder = open_video(videos), VideoGrounder(**settings)
        question, span = grounder.ask(sentences), video.span(start, end)
        with drafting(out, [videos]) as draft:
            result = grounder.answer(question, grounder.watch(video, *span))
            result.source = video
            write(result, draft, overlay, export)
        return result

    from vog.runtime import ray_session
    from vog.video.actors import run_on_actors

    VideoGrounder(**settings).ask(sentences)  # a mistake shows here, and downloads happen once
    stems = (re.sub(r"[^\w-]+", "_", posixpath.basename(url))[:60] for url in listed.videos)
    named = {
        f"{number:04d}-{stem}": url
        for number, (stem, url) in enumerate(zip(stems, listed.videos, strict=True))
    }
    with drafting(out, [videos, *listed.videos], SUMMARY) as draft:
        items = [{"id": name, "video": url, "draft": draft} for name, url in named.items()]
        with ray_session():
            failures = run_on_actors(
                partial(_Worker, settings, (overlay, export), sentences, start, end), items, 1
            )
        if len(failures) == len(items):
            raise UserError(f"None of the videos in {videos} could be grounded. {failures[items[0]['id']]}")
        summary = {
            "method": "trained",
            "videos": [
                {"video": url, "out": files.join(out, name)}
                for name, url in named.items()
                if name not in failures
            ],
            "failures": [
                {"video": url, "error": failures[name]} for name, url in named.items() if name in failures
            ],
            "ignored": listed.ignored,
        }
        documents.write_json(files.join(draft, SUMMARY), summary)
    return summary
