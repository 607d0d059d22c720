"""The annotations file: a record for each sentence. Records that share an `id` share a clip."""

import difflib
import logging
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from vog import documents, files
from vog.checked import checked
from vog.documents import Mistakes
from vog.errors import UserError
from vog.language.clauses import STRAIGHT_QUOTES, find_phrase
from vog.language.labeller import check_sentence
from vog.video.datasets.layouts import benchmark_records
from vog.video.labels.records import FILE_KEY, Record, named_records, tool_records
from vog.video.records import NAME_THE_FORMAT, AnnotatedClip, Box, Line, Sentence
from vog.video.sheets import read_sheet
from vog.video.sources import resolve

log = logging.getLogger(__name__)


def read_annotations(path: files.Location) -> list[AnnotatedClip]:
    """From JSON Lines, a JSON array, a CSV, a labelling tool's file or a benchmark's folder.

    One error lists every mistake.
    """
    reader = AnnotationReader(url := files.absolute(path, follow=False))
    filesystem, place = files.filesystem(url)
    records = tool_records(url, {})
    with files.explained(url):
        is_folder = filesystem.isdir(place)
    if records or is_folder:
        reader.add_all(records or benchmark_records(url))
        return reader.finish()
    read = read_sheet if url.lower().endswith((".csv", ".tsv")) else documents.read_jsonl
    for number, record in read(url, reader.mistakes):
        where = f"{url}, line {number}"
        if record.get(FILE_KEY):
            with reader.mistakes.at(where):
                reader.add_all(named_records(record, url))
        else:
            reader.add(where, record)
    return reader.finish()


class AnnotationReader:
    """Checks records with the keys of an annotations file, whichever format they were read from."""

    def __init__(self, url: str) -> None:
        self.url, self.mistakes = url, Mistakes()
        self._clips: dict[str, AnnotatedClip] = {}
        self._ignored: set[str] = set()

    def add_all(self, records: Iterable[tuple[str, Record]]) -> None:
        for where, record in records:
            self.add(where, record)

    def add(self, where: str, record: dict[str, Any]) -> None:
        fields = self._known(Line, record, where)
        line = checked(Line, fields, where, self.mistakes)
        text = fields.get("sentence")
        if isinstance(text, str):
            with self.mistakes.at(where):
                check_sentence(text)
        given = fields.get("boxes")
        boxes = self._boxes(given if isinstance(given, list) else [], text, "box_format" in fields, where)
        if line is None:
            return
        with self.mistakes.at(f"{where}: video is refused"):
            video = resolve(line.video, self.url)
            clip = AnnotatedClip(
                line.id, video, line.split, line.source or video, line.start, line.end, line.fps
            )
            first = self._clips.setdefault(clip.id, clip)
            if differing := [
                key for key in vars(clip) if key != "sentences" and vars(clip)[key] != vars(first)[key]
            ]:
                self.mistakes.add(
                    f"{where}: an earlier line gives {clip.id!r} another {differing[0]}. "
                    "Make them agree, or use another id."
                )
            first.sentences.append(Sentence(where, line.sentence, boxes, line.during, line.box_format))

    def finish(self) -> list[AnnotatedClip]:
        self.mistakes.report()
        if not self._clips:
            raise UserError(f"{self.url} has no annotations. Write a line for each sentence.")
        if self._ignored:
            log.warning("%s: these keys are not used: %.200r", self.url, sorted(self._ignored))
        return list(self._clips.values())

    def _boxes(self, records: list[Any], sentence: Any, has_format: bool, line: str) -> list[Box]:
        boxes, told = [], set()
        unsure: Counter[tuple] = Counter()  # by words and frame: boxes whose phrase occurs again
        for number, record in enumerate(records, 1):
            where = getattr(record, "where", f"{line}, box {number}")
            if not isinstance(record, dict):
                self.mistakes.add(f"{where}: {record!r:.60} must be an object with a box and a phrase.")
                continue
            box = checked(Box, self._known(Box, record, where), where, self.mistakes)
            if box is None or not isinstance(sentence, str):
                continue
            try:
                if not has_format and max(map(abs, box.box)) <= 1.5:
                    raise UserError(f"the boxes seem to run from 0 to 1. {NAME_THE_FORMAT}")
                if box.role:
                    boxes.append(box)
                    continue
                box.span, repeated = _words_of(sentence, box.span, box.phrase, box.occurrence)
                unsure[place := (box.span, box.frame, box.time)] += repeated
                if repeated and unsure[place] > 1:
                    raise UserError(
                        f"{box.phrase!r} is ambiguous: the sentence repeats it, and it has two boxes in one "
                        'frame. Give each box an "occurrence" (1, 2, ...) or a "span" of characters.'
                    )
                boxes.append(box)
            except UserError as error:
                if str(error) not in told:  # a track makes the same mistake in each frame
                    self.mistakes.add(f"{where}: {error}")
                told.add(str(error))
        return boxes

    def _known(self, model: type, record: dict[str, Any], where: str) -> dict[str, Any]:
        fields = record
        try:
            fields = documents.tidied(record, where)
        except UserError as error:
            self.mistakes.add(str(error))
        keys = tuple(model.__annotations__)
        for key in [key for key in fields if key not in keys]:
            if meant := _nearly(key, keys, tuple(one for one in keys if one not in fields)):
                self.mistakes.add(f"{where}: the key {key!r:.60} is unknown. Write {meant!r}, or remove it.")
            self._ignored.add(key)
        return fields


@lru_cache(1024)
def _nearly(key: str, known: tuple[str, ...], absent: tuple[str, ...]) -> str | None:
    """The key that this may be meant for: "spilt" for split, or "start_time" where there is no start."""
    words = re.split(r"[\W_]+", key := key[:60])
    meant = [one for one in known if sorted(one) == sorted(key) or (one in absent and one in words)]
    return next(iter(difflib.get_close_matches(key, known, 1, cutoff=0.75) or meant), None)


@lru_cache(64)
def _words_of(
    sentence: str, span: tuple[int, int] | None, phrase: str | None, occurrence: int | None
) -> tuple[tuple[int, int], bool]:
    """The characters that a box belongs to, and whether its phrase could mean others."""
    if span is None:
        found = _occurrences(sentence, phrase or "")
        if (occurrence or 1) > len(found):
            raise UserError(f"{phrase!r} has no occurrence {occurrence} in {sentence!r}.")
        return found[(occurrence or 1) - 1], len(found) > 1 and not occurrence
    start, end = span
    words = sentence[start:end]
    cuts_a_word = any(re.fullmatch(r"\w\w", sentence[max(at - 1, 0) : at + 1]) for at in span)
    differs = phrase and _comparable(phrase) != _comparable(words)
    if end > len(sentence) or not words.strip() or cuts_a_word or differs:
        wanted = repr(phrase) if differs else "whole words"
        raise UserError(
            f"the span [{start}, {end}] is {words!r:.60}, and not {wanted}. "
            "Count characters from 0, and end just after the last one."
        )
    return (end - len(words.lstrip()), start + len(words.rstrip())), False


def _comparable(words: str) -> list[str]:
    return words.translate(STRAIGHT_QUOTES).casefold().split()


def _occurrences(sentence: str, phrase: str) -> list[tuple[int, int]]:
    found = [find_phrase(sentence, phrase)]
    with suppress(UserError):
        while True:
            found.append(find_phrase(" " * found[-1][1] + sentence[found[-1][1] :], phrase))
    return found
