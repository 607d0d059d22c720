"""Annotations as a spreadsheet saves them: a row for each box, or for a sentence that has none."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from vog import documents
from vog.documents import Mistakes
from vog.errors import UserError
from vog.video.records import plain_name

CORNERS = "x1", "y1", "x2", "y2"
PAIRS = {"span": ("span_start", "span_end"), "during": ("during_start", "during_end")}
BOX_COLUMNS = {*CORNERS, *PAIRS["span"], "phrase", "occurrence", "role", "frame", "time"}
SENTENCE_COLUMNS = {
    "id",
    "video",
    "split",
    "sentence",
    "source",
    "start",
    "end",
    "fps",
    "box_format",
    "boxes_file",
    *PAIRS["during"],
}
NUMBER_COLUMNS = {*CORNERS, *PAIRS["during"], "time", "start", "end", "fps"}
TITLE_ROWS = 20


class Row(dict[str, Any]):
    """A box that knows its own line."""

    where: str


def read_sheet(url: str, mistakes: Mistakes) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each sentence's first line, and its record as JSON Lines would give it."""
    records: dict[frozenset, tuple[int, dict[str, Any]]] = {}
    for number, cells in _rows(url, mistakes):
        sentence = {key: cell for key, cell in cells.items() if key in SENTENCE_COLUMNS}
        same = frozenset((key, _meaning(key, cell)) for key, cell in sentence.items())
        box = Row(_joined({key: cell for key, cell in cells.items() if key in BOX_COLUMNS}))
        box.where = f"{url}, line {number}"
        # A column that is not ours goes with the box if there is one, so that "frame_id" is taken for a slip.
        others = {key: cell for key, cell in cells.items() if key not in BOX_COLUMNS | SENTENCE_COLUMNS}
        _, record = records.setdefault(same, (number, others | _joined(sentence) | {"boxes": []}))
        if box:
            box.update(others)
            record["boxes"].append(box)
    yield from records.values()


def _meaning(column: str, cell: str) -> object:
    """Equal for cells that are only spelt differently."""
    with suppress(ValueError):
        if column in NUMBER_COLUMNS:
            return float(cell)
    return plain_name(cell) if column in ("split", "box_format", "sentence") else cell


def _number(cell: str, decimal_commas: bool) -> str:
    """With a decimal point and nothing between its thousands."""
    if re.fullmatch(r"-?[1-9]\d{0,2}" + ("\\." if decimal_commas else ",") + r"\d{3}", cell):
        raise UserError(f"{cell!r} is ambiguous. Save numbers without a sign between their thousands.")
    if not (parts := re.fullmatch(r"(-?[1-9]\d{0,2}([.,'\s])\d{3}(?:\2\d{3})*)(?!\2)[.,](\d+)", cell)):
        return re.sub(r"(?<=\d)['\s](?=\d{3}$)", "", cell).replace(",", ".")
    return f"{parts[1].replace(parts[2], '')}.{parts[3]}"


def _joined(cells: dict[str, str]) -> dict[str, Any]:
    joined: dict[str, Any] = dict(cells)
    for key, columns in (PAIRS | {"box": CORNERS}).items():
        if cells.keys() & columns:
            joined[key] = [joined.pop(column, "") for column in columns]
    return joined


def _rows(url: str, mistakes: Mistakes) -> Iterator[tuple[int, dict[str, str]]]:
    """The line and the filled cells, by column, of each row under the header."""
    text = documents.read_text(url)
    separator, header, skipped = _header(url, text)
    reader = csv.reader(
        islice(io.StringIO(text, newline=""), skipped, None),
        delimiter=separator,
        strict=True,
        skipinitialspace=True,
    )
    decimal_commas = separator != "," and bool(re.search(r"\d,(\d\d?|\d{4,})\b|\b0,\d", text))
    number = skipped + 1
    try:
        for row in reader:
            where, cells = f"{url}, line {number}", {}
            for column, cell in zip_longest(header, map(str.strip, row), fillvalue=""):
                if column in NUMBER_COLUMNS:
                    with mistakes.at(where):
                        cell = _number(cell, decimal_commas)
                if column and cell:
                    cells[column] = cell
            if any(map(str.strip, row[len(header) :])):
                mistakes.add(
                    f"{where} has more cells than the header. Quote a cell that holds {separator!r}."
                )
            elif cells and list(map(_column, row)) != header:
                yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        mistakes.add(f"{url}, line {number} is not valid CSV: {error}.")


def _column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip("\ufeff").strip().lower())


def _header(url: str, text: str) -> tuple[str, list[str], int]:
    """The separator, the columns' names, and the number of their line."""
    for number, line in enumerate(islice(io.StringIO(text, newline=None), TITLE_ROWS), 1):
        for separator in ",;\t|":
            header = list(
                map(_column, next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)))
            )
            if {"video", "sentence"} <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise UserError(
                        f"{url}, line {number}: the column {twice[0]!r:.60} is repeated. Keep one."
                    )
                return separator, header, number
    columns = "id, video, split, sentence, phrase, frame, x1, y1, x2, y2"
    raise UserError(f"{url} has no header. Name its columns: {columns}.")
