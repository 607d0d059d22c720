"""Text, JSON and JSON Lines files. A fault becomes a message with the file, the line and the cause."""

import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from vog import files
from vog.errors import UserError

MAX_BYTES, MAX_LINE = 1 << 30, 1 << 24


@contextmanager
def blaming(where: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def read_text(url: str, most: int = MAX_BYTES) -> str:
    too_large = UserError(f"{url} is larger than the limit of {most >> 20} MB. Check the path, or split it.")
    if files.size(url) > most:
        raise too_large
    data = files.read(url)
    try:
        if url.endswith(".gz") and len(data := gzip.open(io.BytesIO(data)).read(most + 1)) > most:  # noqa: SIM115
            raise too_large
        return data.decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{url} is not a whole gzip file ({error}). Download it again.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{url}, line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers keep the last of a repeated key, and drop the others without a word."""
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.60} is repeated")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def read_json(url: str) -> Any:
    try:
        return _DECODER.decode(read_text(url))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{url} is not valid JSON: {error}.") from None


def write_json(url: str, document: Any) -> None:
    files.write(url, json.dumps(document, indent=1).encode() + b"\n")


def read_jsonl(url: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The line number and object of each line that is not blank."""
    for number, line in enumerate(io.StringIO(read_text(url), newline=None), 1):
        where, advice = f"{url}, line {number}", "Write one whole {...} on each line."
        if len(line) > MAX_LINE:
            raise UserError(f"{where} is longer than the limit of {MAX_LINE:,} characters. {advice}")
        if not (line := line.strip("\ufeff").strip()):  # files that were joined keep their byte order marks
            continue
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            cause = str(error).replace("line 1 column", "column")
            raise UserError(f"{where} is not valid JSON: {cause}. {advice}") from None
        if not isinstance(record, dict):
            raise UserError(f"{where} is not a JSON object. {advice}")
        yield number, record


def read_versioned(url: str, wanted: dict[str, Any]) -> dict[str, Any]:
    """A JSON object whose `format` and `version` must be the `wanted` ones."""
    document = read_json(url)
    if not isinstance(document, dict) or document.get("format") != wanted["format"]:
        raise UserError(f"{url} is not of the format {wanted['format']}. Check the path.")
    if document.get("version") != wanted["version"]:
        raise UserError(
            f"{url} has format version {document.get('version')!r:.20}, and this vog reads up to version "
            f"{wanted['version']}. Upgrade vog."
        )
    return document


def as_id(value: Any) -> Any:
    return str(value).strip() if type(value) in (int, str) else value


def as_number(value: Any) -> Any:
    """A script that converts a spreadsheet leaves numbers in quotes."""
    return float(value) if isinstance(value, str) and re.fullmatch(r" *-?\d+(\.\d*)? *", value) else value


def typed_by_hand(record: dict[str, Any], readers: dict[str, Callable], where: str) -> dict[str, Any]:
    """The record with lower-case keys and no nulls. `readers` take some keys' values, or their items."""
    tidy = {key.strip().lower(): value for key, value in record.items()}
    if len(tidy) < len(record):
        raise UserError(f"{where}: two keys differ only in their letter case or spaces. Keep one.")
    for key in tidy.keys() & readers.keys():
        read, value = readers[key], tidy[key]
        tidy[key] = list(map(read, value)) if isinstance(value, list) else read(value)
    return {key: value for key, value in tidy.items() if value is not None}
