"""Read the release's annotations: its clips, queries, evaluation groups and word list."""

import ast
import csv
import gc
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from vog import documents, files
from vog.data.schema import Clip, Query, Role
from vog.errors import UserError

WIDTH, HEIGHT, FRAMES = 720, 405, 10  # the release stretches every video to one size
CAPTIONS = "anet_cap_ent_files/anet_captions_all_splits.json"
ENTITIES = "anet_cap_ent_files/anet_ent_cls_bbox_trainval.json"
DICTIONARY = "anet_cap_ent_files/dic_anet.json"
CLIP_LISTS = [f"anet_cap_ent_files/csv_dir/{part}_postproc.csv" for part in ("train", "val")]
QUERY_LISTS = {part: f"anet_srl_files/{part}_asrl_annots.csv" for part in ("trn", "val")}
ANNOTATION_FILES = [CAPTIONS, ENTITIES, DICTIONARY, *CLIP_LISTS, *QUERY_LISTS.values()]

_MALFORMED = LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError, MemoryError
_literal = lru_cache(4096)(ast.literal_eval)  # many cells repeat


def damaged(where: str, cause: object) -> UserError:
    return UserError(f"{where} is damaged, or is not the release's file ({cause}). Download it again.")


@contextmanager
def parsing(where: str) -> Iterator[None]:
    try:
        yield
    except _MALFORMED as error:
        raise damaged(where, f"{type(error).__name__}: {str(error)[:200]}") from None


def _table(url: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row of a CSV file, and where it is."""
    reader = csv.reader(io.StringIO(documents.read_text(url), newline=""), strict=True)
    count = 0
    try:
        header = next(reader, [])
        for cells in filter(any, reader):
            count += 1
            yield f"{url}, line {reader.line_num}", dict(zip(header, cells, strict=True))
    except csv.Error, ValueError:
        raise damaged(f"{url}, line {reader.line_num}", "the row does not fit the header") from None
    if not count:
        raise damaged(url, "it has no rows")


def _item(items: list, index: int) -> Any:
    if not 0 <= index < len(items):
        raise IndexError(f"there is no item {index} among {len(items)}")
    return items[index]


def _roles(row: dict[str, str], clip: Clip) -> list[Role]:
    words = _literal(row["words"])
    columns = [_literal(row[name]) for name in ("req_pat_ix", "req_cls_pats", "req_cls_pats_mask")]
    roles = []
    for (name, positions), (_, classes), (_, groundable, boxes) in zip(*columns, strict=True):
        role = Role(name, [_item(words, position) for position in positions], [])
        if groundable:
            role.lemmas = list(classes)
            role.boxes = [_item(clip.boxes, box) for box in boxes]
            role.frames = [_item(clip.frames, box) for box in boxes]
        if name == "V":
            role.lemmas = [row["lemma_verb"]]
        if not role.words or not all(isinstance(text, str) for text in [name, *role.words, *role.lemmas]):
            raise ValueError(f"the role {name} needs words, as text")
        roles.append(role)
    return roles


@dataclass
class Annotations:
    """Only clips that have a query are kept, since no group can hold another."""

    clips: dict[str, Clip]
    queries: list[Query]
    candidates: dict[str, list[list[list[str]]]]  # by query, contrastive then random: clips for each role
    box_rows: dict[str, int]  # each clip's row in the proposal file, which has no ids
    box_row_count: int
    durations: dict[str, float]  # by video
    vocabulary: list[str] | None
    adjusted: Counter[str]
    notes: dict[str, Any] = field(default_factory=dict)  # for the store

    def grouped_queries(self, clips: set[str]) -> list[Query]:
        """The queries of `clips`. A distractor is the first of a role's candidates that is among `clips`."""
        queries = []
        for query in self.queries:
            if query.clip not in clips:
                continue
            if both := self.candidates.get(query.id):
                contrastive, random = (
                    [name for names in lists for name in [name for name in names if name in clips][:1]]
                    for lists in both
                )
                query = replace(query, contrastive=contrastive, random=random)
            queries.append(query)
        return queries


def valid_span(span: list[float], duration: float, adjusted: Counter[str]) -> tuple[float, float]:
    start, end = (min(max(time, 0), duration) for time in sorted(span))
    adjusted["spans that reach outside their video"] += [start, end] != sorted(span)
    adjusted["spans that are reversed"] += span[0] > span[1]
    adjusted["spans with no length"] += span[0] == span[1]
    return start, end


def frame_times(span: list[float], duration: float, adjusted: Counter[str]) -> list[float]:
    """The midpoints of ten equal parts of the nearest valid span."""
    start, end = valid_span(span, duration, adjusted)
    return [start + (end - start) / FRAMES * (frame + 0.5) for frame in range(FRAMES)]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Parsing makes millions of small lists, and searching them for cycles would take as long again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_garbage_collection()
def read_annotations(root: str) -> Annotations:
    urls = {name: files.join(root, name) for name in ANNOTATION_FILES}
    captions, entities, dictionary = (
        documents.read_json(urls[name]) for name in (CAPTIONS, ENTITIES, DICTIONARY)
    )
    with parsing(urls[DICTIONARY]):
        words = dictionary["ix_to_word"]
        vocabulary = [str(words[str(number + 1)]) for number in range(len(words))]
        found = Annotations({}, [], {}, {}, len(dictionary["videos"]), {}, vocabulary, Counter())

    listed, taken = {}, set()
    for name in CLIP_LISTS:
        for where, row in _table(urls[name]):
            with parsing(where):
                index = int(row["Index"])
                if not 0 <= index < found.box_row_count or index in taken:
                    raise ValueError(f"Index {index} is repeated, or not among {found.box_row_count} clips")
                taken.add(index)
                listed[row["id"]] = index, row["vid_id"], int(row["seg_id"])

    def add_clip(name: str) -> None:
        found.box_rows[name], video, number = listed[name]
        with parsing(f"{urls[CAPTIONS]}, at {name},"):
            found.durations[video] = duration = float(captions[video]["duration"])
            times = frame_times(_item(captions[video]["timestamps"], number), duration, found.adjusted)
        with parsing(f"{urls[ENTITIES]}, at {name},"):
            segment = entities[video]["segments"][str(number)]
            boxes = [[float(value) for value in box] for box in segment["bbox"]]
            frames = [int(frame) for frame in segment["frm_idx"]]
        found.clips[name] = Clip(name, video, WIDTH, HEIGHT, boxes, frames, times=times)

    for part, name in QUERY_LISTS.items():
        targets, distractors = [], []
        for number, (where, row) in enumerate(_table(urls[name])):
            with parsing(where):
                clip = row["vid_seg"]
                if clip not in listed:
                    raise damaged(f"{where}, or {' or '.join(CLIP_LISTS)},", f"{clip!r} is not listed")
                if clip not in found.clips:
                    add_clip(clip)
                roles = _roles(row, found.clips[clip])
                found.queries.append(Query(f"{part}:{number}", clip, row["vt_split"], row["sent"], roles))
                targets.append(clip)
                if part == "val":  # which holds test too; training draws its groups afresh
                    distractors.append((where, row["DS4_Inds"], row["RandDS4_Inds"]))
        for number, (where, *cells) in enumerate(distractors):
            with parsing(where):
                found.candidates[f"{part}:{number}"] = [
                    [[_item(targets, row) for row in rows] for rows in _literal(cell).values()]
                    for cell in cells
                ]
    return found
