"""`vog ground`: one video in this process, or many on Ray Data, with the results written to a folder."""

import posixpath
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from vog import documents, files
from vog.errors import UserError
from vog.ground.coco import to_coco
from vog.ground.grounder import VideoGrounder
from vog.ground.sampled_pictures import write_overlay, write_sheet
from vog.language.labeller import check_sentence
from vog.video.decode import BadVideo
from vog.video.sources import list_videos, open_video

MARKER, RESULT, OVERLAY = ".vog-ground", "result.json", "overlay.mp4"


def _claim(out: str) -> None:
    if (names := files.listdir(out)) and MARKER not in names:
        raise UserError(f"{out} holds files that `vog ground` did not write. Choose a new or empty folder.")
    files.write(files.join(out, MARKER), b"")


def save(result: dict[str, Any], out: str, overlay: bool = True) -> None:
    """Write a result of `VideoGrounder` as JSON, COCO JSON, a contact sheet and an overlay video."""
    _claim(out)
    for name in RESULT, OVERLAY:  # an earlier sentence's must not pass for this one's
        files.remove(files.join(out, name))
    video = open_video(result["video"])
    documents.write_json(files.join(out, "coco.json"), to_coco(result))
    write_sheet(video, result, files.join(out, "sheet.jpg"))
    if overlay:
        write_overlay(video, result, files.join(out, OVERLAY))
    documents.write_json(files.join(out, RESULT), result)


class _Worker:
    def __init__(self, settings: dict[str, Any], overlay: bool, *request: Any) -> None:
        self.grounder, self.overlay, self.request = VideoGrounder(**settings), overlay, request

    def __call__(self, items: list[dict[str, str]]) -> dict[str, str]:
        failures = {}
        for item in items:
            try:
                save(self.grounder(item["video"], *self.request), item["id"], self.overlay)
            except BadVideo as error:
                failures[item["id"]] = str(error)
        return failures


def ground(
    videos: str,
    sentences: Sequence[str],
    out: str,
    start: float | None = None,
    end: float | None = None,
    overlay: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """`videos` is a video, a folder of them or a .txt list of them; `settings` are VideoGrounder's."""
    for sentence in sentences:
        check_sentence(sentence)
    videos, out = files.absolute(videos), files.absolute(out)
    if settings.get("model"):
        settings["model"] = files.absolute(settings["model"])
    if (listed := list_videos(videos)) is None:
        video, grounder = open_video(videos), VideoGrounder(**settings)
        _claim(out)
        result = grounder(video, sentences, start, end)
        save(result, out, overlay)
        return result

    from vog.runtime import ray_session
    from vog.video.actors import run_on_actors

    urls, ignored = listed.videos, listed.ignored
    method = VideoGrounder(**settings).scorer.method  # a wrong setting shows here, and downloads happen once
    _claim(out)
    names = (re.sub(r"[^\w-]+", "_", posixpath.basename(url))[:60] for url in urls)
    folders = [files.subfolder(out, f"{number:04d}-{name}") for number, name in enumerate(names)]
    items = [{"id": folder, "video": url} for folder, url in zip(folders, urls, strict=True)]
    with ray_session():
        failures = run_on_actors(partial(_Worker, settings, overlay, sentences, start, end), items, 1)
    if len(failures) == len(items):
        raise UserError(f"None of the videos in {videos} could be grounded. {failures[folders[0]]}")
    summary = {
        "method": method,
        "videos": [
            {"video": item["video"], "out": item["id"]} for item in items if item["id"] not in failures
        ],
        "failures": [
            {"video": item["video"], "error": failures[item["id"]]}
            for item in items
            if item["id"] in failures
        ],
        "ignored": ignored,
    }
    documents.write_json(files.join(out, "videos.json"), summary)
    return summary
