"""Which tool wrote a file, a folder or a zip archive."""

import json
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from vog import documents, files
from vog.errors import UserError
from vog.video.labels import coco, cvat, label_studio, mot, result
from vog.video.labels.tracks import Labelled, expecting

_IN_ARCHIVE = re.compile(r"(?!__MACOSX)(.*/)?([^./][^/]*\.xml|gt/gt\.txt|annotations/instances[^/]*\.json)")
_MOT_ROW = re.compile(r'^[ \t"]*\d+(\.0*)?([ \t,;"]+-?[\d.][\d.eE+-]*){5}', re.M)

AspectOf = Callable[[str | None], float]


def read_tool_file(url: str, aspect_of: AspectOf) -> Iterator[Labelled] | None:
    """None if it is no tool's, as a file of annotations is not."""
    if url.lower().endswith(".zip"):
        return _read_archive(url, aspect_of)
    if not posixpath.splitext(url)[1] and files.exists(rows := files.join(url, "gt", "gt.txt")):
        url = rows
    if not url.lower().endswith((".xml", ".txt", ".json")):
        return None
    return _read(
        url, lambda path: documents.read_text(path) if path == url or files.exists(path) else "", aspect_of
    )


def _read(url: str, text_of: Callable[[str], str], aspect_of: AspectOf) -> Iterator[Labelled] | None:
    """`text_of` is empty for a missing file."""
    text, folder = text_of(url), posixpath.dirname(url)
    if url.lower().endswith(".xml"):
        return cvat.read(url, text)
    if _MOT_ROW.search(text[:1000]) and not text.lstrip().startswith(("{", "[")):
        labels = [line.strip() for line in text_of(f"{folder}/labels.txt").strip().splitlines()]
        with expecting(beside := f"{posixpath.dirname(folder)}/{mot.ATTRIBUTES_FILE}", "`vog ground`"):
            return mot.read(url, text, labels, json.loads(text_of(beside) or "{}"))
    document: Any = None
    with suppress(ValueError, RecursionError):  # the reader of annotations names the line
        document = json.loads(documents.without_slips(text))
    items = document if isinstance(document, list) else [document]
    keys = set(items[0]) if items and isinstance(items[0], dict) else set()
    if {"images", "annotations"} <= keys:
        return chain.from_iterable(coco.read(url, item) for item in items)
    if keys & {"annotations", "predictions"} and "sentence" not in keys:
        return label_studio.read(url, items, aspect_of)
    if "hits" in keys or {"queries", "frames"} <= keys:
        with expecting(url, "`vog search`"):
            return chain.from_iterable(
                [result.read(url, hit) for item in items for hit in item.get("hits", [item])]
            )
    return None


def _read_archive(url: str, aspect_of: AspectOf) -> Iterator[Labelled]:
    """As CVAT exports it. Nothing is unpacked to the disk."""
    filesystem, path = files.filesystem(url)
    try:
        with files.explained(url), filesystem.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            members = {f"{url}/{member.filename}": member for member in archive.infolist()}
            wanted = [name for name, member in members.items() if _IN_ARCHIVE.fullmatch(member.filename)]

            def text_of(name: str) -> str:
                if name in members and members[name].file_size > documents.MAX_BYTES:
                    raise UserError(f"{name} is larger than the limit of {documents.MAX_BYTES >> 20} MB.")
                return archive.read(members[name]).decode("utf-8-sig") if name in members else ""

            found = _read(wanted[0], text_of, aspect_of) if len(wanted) == 1 else None
    except (zipfile.BadZipFile, zlib.error, UnicodeDecodeError, RuntimeError, EOFError) as error:
        raise UserError(f"{url} cannot be unpacked ({error}). Download it again.") from None
    if found is None:
        raise UserError(f"{url} must hold one CVAT, COCO or MOT file. Unpack it, and name the file to read.")
    return found
