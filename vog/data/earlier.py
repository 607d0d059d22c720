"""What a store holds already, and how it is joined to a new input so that nothing is dropped unasked."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vog import files
from vog.data.schema import Clip, Query
from vog.data.shards import ADVICE
from vog.data.stock import Place, Stock
from vog.data.store import MANIFEST, Store
from vog.data.texts import Embeddings, all_texts
from vog.errors import UserError
from vog.formats import Damaged


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def open_earlier(url: str) -> Store | None:
    """The finished store at `url`, unless there is none or its manifest is damaged."""
    with suppress(Damaged):
        return Store(url) if files.exists(files.join(url, MANIFEST)) else None
    return None


@dataclass
class Kept:
    """The stored clips that an input does not name, with all that belongs to them."""

    store: Store | None = None
    clips: list[Clip] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    places: dict[str, Place] = field(default_factory=dict)
    tables: dict[str, pa.Table] = field(default_factory=dict)

    def texts(self) -> set[tuple[str, str]]:
        return all_texts(self.queries, self.tables)

    def joined(self, clips: list[Clip], queries: list[Query]) -> tuple[list[Clip], list[Query]]:
        """What was stored keeps its row, and what is new comes last."""
        if not self.store:
            return clips, queries
        return (
            _in_order([*self.clips, *clips], self.store.clip_ids),
            _in_order([*self.queries, *queries], self.store.queries["id"].to_pylist()),
        )

    def joined_tables(self, tables: dict[str, pa.Table], clips: list[Clip]) -> dict[str, pa.Table]:
        joined, ids = dict(tables), pa.array([clip.id for clip in clips])
        for name, kept in self.tables.items():
            both = pa.concat_tables([kept, tables.get(name, kept[:0])], promote_options="default")
            joined[name] = both.take(np.argsort(np.asarray(pc.index_in(both["clip"], ids)), kind="stable"))
        return joined

    def joined_embeddings(
        self, given: Embeddings, queries: list[Query], tables: dict[str, pa.Table]
    ) -> Embeddings:
        """With the stored ones, but for those that only a replaced query had."""
        if not self.store:
            return given
        needed = all_texts(queries, tables)
        try:
            stored = self.store.embeddings()
        except Damaged:
            if needed <= given.keys():
                return given
            raise
        had = {name: self.store.table(name) for name in self.store.table_names}
        stale = all_texts(self.store.all_queries(), had) - needed
        return {key: vector for key, vector in stored.items() if key not in stale} | given

    def joined_notes(self, notes: dict[str, Any], clips: list[Clip]) -> dict[str, Any]:
        """A clip counts as unreadable for as long as the store lacks it."""
        if not self.store:
            return notes
        notes = notes | {
            "kept": {"stored clips that are not in the input (--replace drops them)": len(self.clips)}
        }
        unreadable = self.store.notes.get("unreadable", {}) | notes.get("unreadable", {})
        stored, skipped = {clip.id for clip in clips}, dict(notes.get("skipped", {}))
        lacking = {clip: why for clip, why in unreadable.items() if clip not in stored}
        if unreadable:
            skipped["unreadable clips"] = len(lacking)
            notes["skipped"] = {what: count for what, count in skipped.items() if count}
            notes["unreadable"] = lacking | notes.get("unreadable", {})
        return notes


def _in_order(records: list[Any], stored: list[str]) -> list[Any]:
    rows = {name: row for row, name in enumerate(stored)}
    return sorted(records, key=lambda record: rows.get(record.id, len(rows)))


def find_kept(stock: Stock, named: set[str]) -> Kept:
    """Raises a UserError that says what is lost, if damage has hit clips that are not `named`."""
    if not files.exists(files.join(stock.url, MANIFEST)):
        return Kept()
    others = None
    try:
        store = Store(stock.url)
        if not (others := set(store.clip_ids) - named):
            return Kept()
        kept = _kept(store, others)
        stock.verify(kept.places.values())
        if others := {clip for clip, place in kept.places.items() if not stock.is_sound(place)}:
            raise Damaged(f"{files.join(stock.url, kept.places[min(others)]['shard'])} is damaged.")
        return kept
    except Damaged as error:
        if not (lost := others or stock.clip_ids() - named):
            return Kept()
        raise UserError(
            f"{str(error).removesuffix(ADVICE).strip()} This input cannot mend it, since it lacks the clips "
            f"{some(lost)}. Restore the file from a copy, or give an input with those clips too, or add "
            "--replace to keep this input alone."
        ) from None


def _kept(store: Store, ids: set[str]) -> Kept:
    kept = Kept(store, [clip for clip in store.all_clips() if clip.id in ids])
    kept.queries = [query for query in store.all_queries() if query.clip in ids]
    if store.manifest["drawn"]:  # they are drawn again, since clips may have come or changed their split
        kept.queries = [replace(query, contrastive=None, random=None) for query in kept.queries]
    for row in store.clips.select(["id", "shard", "offset", "crc32"]).to_pylist():
        if (clip := row.pop("id")) in ids:
            kept.places[clip] = row | {"file": store.files[row["shard"]]}
    for name in store.table_names:
        table = store.table(name)
        kept.tables[name] = table.filter(pc.is_in(table["clip"], pa.array(ids)))
    return kept


def _annotated(clips: Iterable[Clip], queries: Iterable[Query]) -> tuple[dict[str, set[str]], set[str]]:
    """Each clip's sentences, and the clips that have a box, in a role or not."""
    sentences, boxed = defaultdict(set), {clip.id for clip in clips if clip.boxes}
    for query in queries:
        sentences[query.clip].add(query.sentence)
        if any(role.boxes for role in query.roles):
            boxed.add(query.clip)
    return sentences, boxed


def refuse_thinning(store: Store, clips: list[Clip], queries: list[Query]) -> None:
    """A clip's annotations are replaced as a whole, so an input with a part of them would drop the rest."""
    named = {clip.id for clip in clips}
    try:
        had, had_boxes = _annotated(
            (clip for clip in store.all_clips() if clip.id in named),
            (query for query in store.all_queries() if query.clip in named),
        )
    except Damaged:
        return
    has, has_boxes = _annotated(clips, queries)
    if thinned := {clip for clip in had if len(has[clip]) < len(had[clip])} | (had_boxes - has_boxes):
        raise UserError(
            f"{store.url} holds sentences or boxes of the clips {some(thinned)} that this input would drop. "
            "Give each of these clips all that belongs to it, or add --replace to keep this input alone."
        )
