"""The fixed groups of an evaluation: those stored with the data, or those of a groups file."""

import logging
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel, model_validator

from vog import documents, files
from vog.checked import Name, checked
from vog.config import MAX_CLIPS
from vog.data.arrays import spread
from vog.data.sampling import Groups, Sampler, shuffled
from vog.errors import UserError

if TYPE_CHECKING:
    from vog.data.store import Store

STORED_CLIPS = 4  # the stored columns hold distractors for groups up to this size
COLUMNS = {"cs": "contrastive", "rnd": "random"}
_SEED = 0

log = logging.getLogger(__name__)


class _Line(BaseModel, extra="forbid"):
    """Of a groups file."""

    target: Name
    clips: list[Name]
    query: Name | None = None

    @model_validator(mode="after")
    def _is_a_group(self) -> Self:
        if len(self.clips) > MAX_CLIPS:
            raise ValueError(f"the group has {len(self.clips)} clips. List at most {MAX_CLIPS}")
        if self.target not in self.clips:
            raise ValueError(f"the target {self.target!r} is not among `clips`. Add it in its slot")
        if twice := [name for name in self.clips if self.clips.count(name) > 1]:
            raise ValueError(f"clip {twice[0]!r} is listed twice. List each clip once")
        return self


def pool_of(split: str) -> tuple[str, ...]:
    """The splits from which a split takes its distractors."""
    return ("train",) if split == "train" else ("val", "test")


def evaluation_groups(
    store: Store,
    split: str,
    clips: int,
    sampling: str,
    target_first: bool = False,
    file: files.Location | None = None,
) -> Groups:
    """One group for each query of the split that has a box.

    A groups `file` sets its own sizes and order, except that `clips=1` always means the target alone.
    """
    rows = store.rows(split)
    if not len(rows):
        raise UserError(f"{store.url} has no {split} query with a box. Add some, or give another --split.")
    if file is not None:
        groups = _read(store, split, rows, file)
        if not target_first and clips > 1:
            return groups
        is_distractor = np.arange(groups.clips.shape[1]) != groups.target[:, None]
        listed = np.take_along_axis(groups.clips, np.argsort(is_distractor, kind="stable"), 1)
        return Groups(groups.queries, listed[:, :1] if clips == 1 else listed, np.zeros_like(groups.target))

    if split == "train" or clips > STORED_CLIPS:
        distractors = Sampler(store, pool_of(split)).distractors(rows, clips - 1, sampling, _SEED, 0)
    else:
        distractors = _stored(store, rows, COLUMNS[sampling], clips - 1)
    if distractors.size and (distractors < 0).all():
        log.warning("No %s query has a distractor, so each is scored on its own clip alone.", split)
    listed = np.column_stack([store.query_clips[rows], distractors])
    return Groups(rows, listed, np.zeros_like(rows)) if target_first else shuffled(rows, listed, _SEED, 0)


def _stored(store: Store, rows: np.ndarray, column: str, wanted: int) -> np.ndarray:
    lists = store.queries[column].take(rows)
    owner, place = spread(pc.list_value_length(lists).to_numpy())
    clips = pc.index_in(pc.list_flatten(lists), store.clips["id"].combine_chunks()).to_numpy()
    distractors = np.full((len(rows), wanted), -1)
    kept = place < wanted
    distractors[owner[kept], place[kept]] = clips[kept]
    return distractors


def _read(store: Store, split: str, rows: np.ndarray, file: files.Location) -> Groups:
    clip_rows = {name: row for row, name in enumerate(store.clip_ids)}
    queries_of: dict[int, dict[str, int]] = {row: {} for row in clip_rows.values()}
    query_ids = store.queries["id"].to_pylist()
    for row, clip in enumerate(store.query_clips.tolist()):
        queries_of[clip][query_ids[row]] = row

    found: dict[int, tuple[int, list[int]]] = {}  # query -> its line and its clips

    def add(number: int, line: _Line) -> None:
        if unknown := [name for name in line.clips if name not in clip_rows]:
            raise UserError(f"the store has no clip {unknown[0]!r}. Use the ids of its clips table.")
        queries = queries_of[clip_rows[line.target]]
        if line.query and line.query not in queries:
            raise UserError(f"clip {line.target!r} has no query {line.query!r}. Name one of {list(queries)}.")
        for name in [line.query] if line.query else queries:
            if queries[name] in found:
                raise UserError(
                    f"query {name!r} already has a group, on line {found[queries[name]][0]}. "
                    "Remove one, or name a `query` on each line of that clip."
                )
            found[queries[name]] = number, [clip_rows[clip] for clip in line.clips]

    mistakes = documents.Mistakes()
    for number, record in documents.read_jsonl(file, mistakes):
        where = f"{file}, line {number}"
        if line := checked(_Line, documents.tidied(record, where), where, mistakes):
            with mistakes.at(where):
                add(number, line)
    mistakes.report()

    listed = rows[np.isin(rows, list(found))]
    if not len(listed):
        splits = sorted({store.query(row).split for row in found} - {split})
        fix = f"Use --split {splits[0]}." if splits else "Add a line for each clip to score."
        raise UserError(f"{file} has no group for any {split} query with a box. {fix}")
    if len(listed) < len(rows):
        log.warning("%s has groups for only %d of the %d %s queries.", file, len(listed), len(rows), split)
    if len(listed) < len(found):
        log.warning(
            "%s: %d queries are not scored: they have no box or are not in %s.",
            file,
            len(found) - len(listed),
            split,
        )
    lists = [found[row][1] for row in listed.tolist()]
    width = max(map(len, lists))
    clips = np.array([group + [-1] * (width - len(group)) for group in lists])
    return Groups(listed, clips, (clips == store.query_clips[listed, None]).argmax(1))
