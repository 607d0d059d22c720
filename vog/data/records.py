"""Checks of the records that an importer hands to a store."""

import math
from collections import Counter, defaultdict

import pyarrow as pa

from vog.data.schema import MAX_ROLES, SPLITS, Clip, Query
from vog.data.store import CLIPS, QUERIES, TABLE, TEXTS
from vog.errors import UserError


def check_records(clips: list[Clip], queries: list[Query], frames: int) -> None:
    """Refuse records that contradict each other, or that would leak between splits."""
    if not clips:
        raise UserError("There are no clips to store. Check the input.")
    for kind, ids in ("clip", [clip.id for clip in clips]), ("query", [query.id for query in queries]):
        if repeated := [name for name, count in Counter(ids).items() if count > 1]:
            raise UserError(f"The {kind} id {repeated[0]!r} is used twice. Give each {kind} its own.")
    for clip in clips:
        if not (0 < clip.width < math.inf and 0 < clip.height < math.inf):
            raise UserError(f"Clip {clip.id} has the impossible size {clip.width} x {clip.height}.")
        _check_boxes(f"Clip {clip.id}", clip.boxes, clip.frames, frames)
    known = {clip.id for clip in clips}
    splits: dict[str, str] = {}
    for query in queries:
        if query.split not in SPLITS:
            raise UserError(
                f"Query {query.id} has the split {query.split!r}. Use one of {', '.join(SPLITS)}."
            )
        if unknown := {query.clip, *(query.contrastive or ()), *(query.random or ())} - known:
            raise UserError(f"Query {query.id} names the clip {min(unknown)!r}, which is not in the store.")
        if splits.setdefault(query.clip, query.split) != query.split:
            raise UserError(
                f"Clip {query.clip} is in both {splits[query.clip]} and {query.split}. Keep it in one split."
            )
        if len(query.roles) > MAX_ROLES:
            raise UserError(f"Query {query.id} has {len(query.roles)} roles; the limit is {MAX_ROLES}.")
        for role in query.roles:
            _check_boxes(f"Query {query.id}, {role.name}", role.boxes, role.frames, frames)
    refuse_leaks([(clip.id, splits[clip.id], clip.pictures) for clip in clips if clip.id in splits])


def refuse_leaks(clips: list[tuple[str, str, str | None]]) -> None:
    """Of each clip's id, split and fingerprint."""
    first: dict[str, tuple[str, str]] = {}
    leaks = [
        f"Clip {first[mark][0]} ({first[mark][1]}) and clip {clip} ({split}) show the same pictures."
        for clip, split, mark in clips
        if mark and first.setdefault(mark, (clip, split))[1] != split
    ]
    if leaks:
        more = [f"So do {len(leaks) - 10:,} more pairs."] * (len(leaks) > 10)
        raise UserError("\n".join([*leaks[:10], *more, "Put both clips in one split, or leave one out."]))


def shared_sources(clips: list[Clip], queries: list[Query]) -> dict[str, int]:
    """How many source videos have clips in more than one split, by those splits."""
    sources, splits = {clip.id: clip.source for clip in clips}, defaultdict(set)
    for query in queries:
        splits[sources[query.clip]].add(query.split)
    names = (" and ".join(sorted(own, key=SPLITS.index)) for own in splits.values() if len(own) > 1)
    return dict(Counter(f"source videos with clips in {name}" for name in names))


def check_tables(tables: dict[str, pa.Table], clips: list[Clip]) -> None:
    for name, table in tables.items():
        if not TABLE.fullmatch(file := f"{name}.parquet") or file in (CLIPS, QUERIES, TEXTS):
            raise UserError(f"A table cannot be named {name!r}. Give it a lower-case word of its own.")
        if "clip" not in table.column_names:
            raise UserError(f"The table {name} needs a column `clip`, with each row's clip id.")
        if unknown := set(table["clip"].unique().to_pylist()) - {clip.id for clip in clips}:
            raise UserError(f"The table {name} names the clip {unknown.pop()!r}, which is not in the input.")


def _check_boxes(owner: str, boxes: list[list[float]], box_frames: list[int], frames: int) -> None:
    if len(boxes) != len(box_frames) or not all(0 <= frame < frames for frame in box_frames):
        raise UserError(f"{owner}: each box needs one frame, from 0 to {frames - 1}.")
    if not all(len(box) == 4 and all(map(math.isfinite, box)) for box in boxes):
        raise UserError(f"{owner}: a box must be four finite numbers, x1, y1, x2, y2.")
