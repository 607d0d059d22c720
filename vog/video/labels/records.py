"""Ties the objects of a tool's file to videos, sentences and phrases."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any
from urllib.parse import unquote

from vog import documents
from vog.errors import UserError
from vog.language.clauses import find_phrase
from vog.video.labels.formats import read_tool_file
from vog.video.labels.tracks import Labelled
from vog.video.sheets import Row
from vog.video.sources import open_video, resolve

FILE_KEY, PHRASES_KEY = "boxes_file", "phrases"
_ROLE = re.compile(r"(ARG[0-5A]|ARGM-[A-Z]+|thing(?= ))( .*)?")  # our labels; MOT's have the phrase too
_SERVED = ("/data/upload/", "/data/local-files/", "http://", "https://")  # addresses of Label Studio's

Record = dict[str, Any]
Records = list[tuple[str, Record]]  # each with its file and place


def named_records(line: Record, listed_in: str) -> Records:
    """The records of the file that a line of annotations names. The line's other keys hold for them all."""
    given = documents.tidied(line, listed_in)
    url = resolve(str(given.pop(FILE_KEY)), listed_in)
    if given.pop("boxes", None):
        raise UserError(f"give only one of boxes and {FILE_KEY}.")
    if isinstance(given.get("video"), str):
        given["video"] = resolve(given["video"], listed_in)
    if (records := tool_records(url, given)) is None:
        documents.read_json(url)  # which says why, if it is missing or broken
        raise UserError(f"{url} is not a file of CVAT, COCO, MOT, Label Studio or `vog ground`.")
    return records


def tool_records(url: str, given: Record) -> Records | None:
    """A record for each sentence about each video, or None if the file is no tool's."""

    def aspect_of(named: str | None) -> float:
        if "video" in _lacks(facts := {"video": named} | given):
            raise _lacking(url, _lacks(facts), url)
        video = open_video(resolve(str(facts["video"]), url))
        return video.width / video.height

    if (found := read_tool_file(url, aspect_of)) is None:
        return None
    objects, given = _joined(found), dict(given)
    if not isinstance(phrases := given.pop(PHRASES_KEY, None) or {}, dict):
        raise UserError(f'{PHRASES_KEY} must map labels or tracks to words, as in {{"person": "A man"}}.')
    if "video" in given:
        objects = _of_video(objects, str(given["video"]), url)
    agreed, records = _agreed(objects), dict[tuple, tuple[str, Record]]()
    for one in objects:
        facts = agreed | one.attributes | given
        if lacking := _lacks(facts):
            raise _lacking(one.where, lacking, url)
        for sentence, words in _mentions(one, str(facts["sentence"]), "sentence" in given, phrases):
            video, start, end = resolve(str(facts["video"]), url), facts.get("start"), facts.get("end")
            clip = {"video": video, "start": start, "end": end, "sentence": sentence}
            record = clip | {"id": _clip_id(clip), "split": "train"} | given | {"box_format": one.box_format}
            _, record = records.setdefault((video, start, end, sentence), (one.where, record | {"boxes": []}))
            for where, box in one.boxes:
                record["boxes"].append(row := Row(box | words))
                row.where = where
    if not records:
        raise UserError(
            f"{url} has no boxes" + f" whose label or track is in {PHRASES_KEY}" * bool(phrases) + "."
        )
    return list(records.values())


def _joined(found: Iterator[Labelled]) -> list[Labelled]:
    """Some formats give an object once for each of its boxes. Attributes become text, and none is empty."""
    objects: dict[tuple, Labelled] = {}
    for one in found:
        values = (
            (key, one.attributes.get(key)) for key in ("video", "start", "end", "sentence", "phrase", "at")
        )
        one.attributes = {key: str(value) for key, value in values if value not in (None, "")}
        if (
            one.boxes
            and (first := objects.setdefault((one.id, one.label, *one.attributes.items()), one)) is not one
        ):
            first.boxes += one.boxes
    return list(objects.values())


def _of_video(objects: list[Labelled], video: str, url: str) -> list[Labelled]:
    """Of a file about several videos, those of one. Label Studio puts a prefix before an upload's name."""
    if len(videos := {one.attributes.get("video", "") for one in objects} - {""}) < 2:
        return objects
    ending = re.compile(rf"(^|[/=]|/[0-9a-f]{{8}}-){re.escape(posixpath.basename(video))}$")
    fitting = {video} & videos or {name for name in videos if ending.search(unquote(name))}
    if len(fitting) != 1:
        raise UserError(
            f"{url} is about {len(videos)} videos, and {len(fitting)} of them are named as {video} is."
        )
    return [one for one in objects if one.attributes.get("video") in fitting]


def _agreed(objects: list[Labelled]) -> Record:
    """An object that was added in the tool has no attributes. It gets those on which all others agree."""
    others = [one.attributes for one in objects if one.attributes.keys() - {"video"}]
    if len({one.attributes.get("video") for one in objects} - {None}) != 1:
        return {}
    values = {key: {own.get(key) for own in others} for key in ("video", "sentence", "start", "end")}
    return {key: found.pop() for key, found in values.items() if len(found) == 1}


def _lacks(facts: Record) -> list[str]:
    is_served = str(facts.get("video")).startswith(_SERVED)
    return [key for key in ("video", "sentence") if not facts.get(key) or (key == "video" and is_served)]


def _mentions(
    one: Labelled, text: str, is_given: bool, phrases: dict[str, Any]
) -> Iterator[tuple[str, Record]]:
    """Each sentence that names the object, and the keys of a box that say with which words."""
    sentences = [text] if is_given else text.splitlines()
    if phrases:
        phrase = phrases.get(f"#{one.id}", phrases.get(one.label))
        yield from ((sentence, {"phrase": phrase}) for sentence in sentences if phrase)
    elif "phrase" in one.attributes:
        own, starts = (one.attributes.get(key, "").splitlines() for key in ("phrase", "at"))
        for phrase, start, sentence in zip_longest(own, starts[: len(own)], sentences[: len(own)]):
            sentence, at = sentence or sentences[-1], int(start) if str(start).isdecimal() else None
            # The phrase or the sentence may have been corrected since.
            is_there = at is not None and re.compile(rf"(?<!\w){re.escape(phrase)}(?!\w)").match(sentence, at)
            yield sentence, {"span": is_there.span()} if is_there else {"phrase": phrase}
    elif len(set(sentences)) > 1:
        raise UserError(
            f"{one.where} does not say which sentence it belongs to. Give `sentence` beside {FILE_KEY}."
        )
    elif (role := _ROLE.fullmatch(one.label)) and not role[2]:
        yield sentences[0], {"role": role[1]}
    else:
        phrase = role[2].strip(" '") if role else one.label
        try:
            find_phrase(sentences[0], phrase)
        except UserError:
            example = json.dumps({PHRASES_KEY: {one.label: "A man", f"#{one.id or 7}": "a ball"}})[1:-1]
            raise UserError(
                f"{one.where}: the label {one.label!r:.60} is neither a role nor words of the sentence. "
                f"Beside {FILE_KEY}, give the words of each label or track to keep: {example}."
            ) from None
        yield sentences[0], {"phrase": phrase}


def _clip_id(clip: Record) -> str:
    """A corrected file replaces its clip in a store, and one about another sentence does not."""
    digest = hashlib.sha256(json.dumps(clip).encode()).hexdigest()
    return f"{posixpath.splitext(posixpath.basename(clip['video']))[0]}-{digest[:8]}"


def _lacking(where: str, keys: list[str], url: str) -> UserError:
    line = {FILE_KEY: url, "video": "clip.mp4", "sentence": "A man throws a ball.", "split": "train"}
    return UserError(
        f"{where} does not say its {', its '.join(keys)} or its split. Give them in a file of annotations, "
        f"with a line such as {json.dumps(line)}, and import that file."
    )
