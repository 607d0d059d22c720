"""Grounding results in the formats of labelling tools, and back."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from vog import files
from vog.errors import UserError

if TYPE_CHECKING:
    from vog.report.objects import Document
    from vog.video.decode import Video

FORMATS = ("coco", "cvat", "mot", "label-studio")


def check_formats(formats: str | Iterable[str]) -> list[str]:
    """The names in a list or in a text with commas, each once."""
    text = formats if isinstance(formats, str) else ",".join(formats)
    names = list(dict.fromkeys(text.lower().replace("_", "-").replace(",", " ").split()))
    if unknown := [name for name in names if name not in FORMATS]:
        raise UserError(f"--export {unknown[0]!r:.40} is unknown. Choose from: {', '.join(FORMATS)}.")
    return names


def export(
    video: Video, result: Document, out: files.Location, formats: str | Iterable[str] = ()
) -> list[str]:
    """Write `coco.json`, and the files of `formats`, into the folder `out`. Returns their paths in it."""
    from vog.export import coco, cvat, label_studio, mot
    from vog.export.tracks import exported_tracks

    writers = {"coco": coco.write, "cvat": cvat.write, "mot": mot.write, "label-studio": label_studio.write}
    chosen = [coco.write_document, *(writers[name] for name in check_formats(formats))]
    out, tracks, names = files.absolute(out), exported_tracks(video, result), []
    for write in chosen:
        for name, parts in write(video, result, tracks):
            *folders, leaf = name.split("/")
            with files.create(files.join(files.subfolder(out, *folders) if folders else out, leaf)) as file:
                file.writelines(
                    part if isinstance(part, bytes) else part.encode(errors="replace") for part in parts
                )
            names.append(name)
    return names
