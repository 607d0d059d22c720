"""Text, JSON and JSON Lines files. A fault becomes a message with the file, the line and the cause."""

import gzip
import io
import json
import re
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from vog import files
from vog.errors import UserError

MAX_BYTES, MAX_LINE = 1 << 30, 1 << 24
MAX_MISTAKES = 100


class Mistakes:
    """Collects what is wrong with a file, so that the user learns all of it at once."""

    def __init__(self) -> None:
        self._found: list[str] = []

    def add(self, mistake: str) -> None:
        self._found.append(mistake)
        if len(self._found) == MAX_MISTAKES:
            raise _TooMany("\n".join([f"The first {MAX_MISTAKES} mistakes:", *self._found]))

    @contextmanager
    def at(self, where: str) -> Iterator[None]:
        """Notes a UserError, and goes on after the block."""
        try:
            yield
        except _TooMany:
            raise
        except UserError as error:
            self.add(f"{where}: {error}")

    def report(self) -> None:
        if count := len(self._found):
            raise UserError("\n".join([f"{count} mistakes:"] * (count > 1) + self._found))


class _TooMany(UserError):
    pass


@contextmanager
def errors_at(where: str) -> Iterator[None]:
    """Puts the place in the user's file before the message of a UserError."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def _too_large(url: files.Location, most: int) -> UserError:
    return UserError(f"{url} is larger than the limit of {most >> 20} MB. Check the path, or split it.")


def read_bytes(url: files.Location, most: int = MAX_BYTES) -> bytes:
    if files.size(url) > most:
        raise _too_large(url, most)
    return files.read(url)


def read_text(url: files.Location, most: int = MAX_BYTES) -> str:
    data = read_bytes(url, most)
    try:
        if str(url).endswith(".gz") and len(data := gzip.open(io.BytesIO(data)).read(most + 1)) > most:  # noqa: SIM115
            raise _too_large(url, most)
        text = data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{url} is not a whole gzip file ({error}). Download it again.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{url}, line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    # Text that was copied out of Markdown keeps its fence.
    return re.sub(r"(?m)^```[^\r\n]*", "", text) if text.startswith("```") else text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers keep the last of a repeated key, and drop the others without a word."""
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.60} is repeated")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


_SLIP = r",(?=\s*[}\]])|^[ \t]*(?:#|//).*"  # a comma before a closing bracket, or a line of comment
_TEXT_OR_SLIP = re.compile(rf'("(?:[^"\\\n]++|\\.)*+"?)|{_SLIP}', re.M)


def without_slips(text: str) -> str:
    """JSON without the comments and last commas that people leave in it."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    may_slip = re.search(r",\s*[}\]]", text) or re.search(r"\n[ \t]*[#/]", f"\n{text}")
    return _TEXT_OR_SLIP.sub(r"\1", text) if may_slip else text


def read_json(url: files.Location) -> Any:
    try:
        return _DECODER.decode(without_slips(read_text(url)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{url} is not valid JSON: {error}.") from None


def write_json(url: files.Location, document: Any) -> None:
    files.write(url, json.dumps(document, indent=1).encode() + b"\n")


def read_jsonl(url: files.Location, mistakes: Mistakes | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of JSON Lines or of a JSON array, with the line on which it starts.

    A fault is raised, unless it can be added to `mistakes`.
    """
    text = without_slips(read_text(url))
    if not re.match(r"\s*\[", text) and (long := re.search(rf"(?m)^.{{{MAX_LINE + 1}}}", text)):
        number = text.count("\n", 0, long.start()) + 1
        raise UserError(f"{url}, line {number} is longer than the limit of {MAX_LINE:,} characters.")
    for number, record in _values(text):
        if isinstance(record, dict):
            yield number, record
            continue
        cause = record if isinstance(record, ValueError) else "is not a JSON object"
        mistake = f"{url}, line {number} {cause}. Write one whole {{...}} on each line."
        if mistakes is None:
            raise UserError(mistake)
        mistakes.add(mistake)


# Files that were joined keep their byte order marks.
_BETWEEN = re.compile(r"[\s\ufeff,]*")
_NEXT_RECORD = re.compile(r"\n(?=\{)|\Z")


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line, or a ValueError in the place of one that cannot be read."""
    at, counted, number, in_array = 0, 0, 1, False
    while (at := cast(re.Match, _BETWEEN.match(text, at)).end()) < len(text):
        number, counted = number + text.count("\n", counted, at), at
        if text[at] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            value = ValueError(f"is not valid JSON: {error}")
        yield number, value
        if not isinstance(value, dict):
            if in_array:  # there is no telling where the next one starts
                return
            at = cast(re.Match, _NEXT_RECORD.search(text, at)).end()
    if in_array:
        yield number, ValueError("is not valid JSON: the file ends inside its array")


def as_id(value: Any) -> Any:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:  # pandas writes 12.0
        value = int(value)
    return str(value).strip() if type(value) in (int, str) else value


def tidied(record: dict[str, Any], where: str) -> dict[str, Any]:
    """The record with lower-case keys, and without its blank values."""
    tidy = {key.strip().lower(): value for key, value in record.items()}
    if len(tidy) < len(record):
        raise UserError(f"{where}: two keys differ only in their letter case or spaces. Keep one.")
    return {key: value for key, value in tidy.items() if not _is_blank(value)}


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
