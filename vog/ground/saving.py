"""A result's folder."""

from collections.abc import Iterable
from contextlib import AbstractContextManager

from vog import documents, files, folders
from vog.export import export as write_exports
from vog.ground.pictures import write_overlay, write_sheet
from vog.report.objects import Document
from vog.video.sources import open_video

RESULT, SUMMARY, OVERLAY, SHEET = "result.json", "videos.json", "overlay.mp4", "sheet.jpg"
_OF_FIRST_RELEASE = (
    r"videos\.json|(\d{4,}-[\w-]+/)?(result\.json|coco\.json|sheet\.jpg|overlay\.mp4|\.vog-ground)"
)


def drafting(
    out: files.Location, inputs: Iterable[files.Location], last: str = RESULT
) -> AbstractContextManager[str]:
    """A folder whose files then replace the last result in `out`."""
    return folders.committing(out, "ground", inputs=inputs, last=last, unlisted=_OF_FIRST_RELEASE)


def write(result: Document, folder: str, overlay: bool, export: str | Iterable[str]) -> None:
    video = getattr(result, "source", None) or open_video(result["video"])
    write_exports(video, result, folder, export)
    write_sheet(video, result, files.join(folder, SHEET))
    if overlay:
        write_overlay(video, result, files.join(folder, OVERLAY))
    documents.write_json(files.join(folder, RESULT), dict(result))


def save(
    result: Document, out: files.Location, overlay: bool = True, export: str | Iterable[str] = ()
) -> None:
    """Write a result as JSON, COCO JSON, a contact sheet, an overlay video and any formats in `export`."""
    with drafting(out, filter(None, [result["video"]])) as draft:
        write(result, draft, overlay, export)
