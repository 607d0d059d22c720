"""Write a store: shards from any number of processes, and then its tables, which the manifest commits."""

import hashlib
import json
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vog import files, folders, locks
from vog.data.earlier import Kept, find_kept, open_earlier, refuse_thinning, some
from vog.data.groups import COLUMNS, STORED_CLIPS, pool_of
from vog.data.identity import content_id
from vog.data.records import check_records, check_tables, shared_sources
from vog.data.sampling import Sampler
from vog.data.schema import Clip, Features, Layout, Query
from vog.data.shards import ADVICE, record_type, write_records
from vog.data.stock import INDEX, Stock
from vog.data.store import CLIP_SCHEMA, CLIPS, FORMAT, MANIFEST, PENDING, QUERIES, QUERY_SCHEMA, TABLE, Store
from vog.data.texts import Embeddings, to_table
from vog.errors import UserError
from vog.formats import Damaged, Format

MARKER = "layout.json"
NEW_TEXTS = ".vog-texts"  # holds embeddings that no manifest lists yet
MARKER_FORMAT = Format("vog-store", [dict], checksum_since=2, advice=ADVICE)


def stored_layout(url: files.Location) -> Layout | None:
    """The layout of a store, finished or not, or None for an empty folder. Any other folder is refused."""
    if earlier := open_earlier(url := files.absolute(url)):
        return earlier.layout
    if not folders.require_ours(url, "a store", MARKER):
        return None
    try:
        return Layout(**MARKER_FORMAT.read(files.join(url, MARKER)))
    except Damaged, TypeError:
        raise UserError(
            f"{files.join(url, MARKER)} is damaged or is not a store's, and there is no sound {MANIFEST} to "
            "say what the folder holds. Restore it from a copy, or choose a new folder."
        ) from None


class StoreWriter:
    """Features are kept by clip id and content key, so a rerun extracts only what is new or changed.

    Stored clips that `finish` is not given stay in the store, unless `replace` is set.
    """

    def __init__(self, url: files.Location, layout: Layout, replace: bool = False) -> None:
        self.url, self.layout, self.replace = files.absolute(url), layout, replace
        self.stock = Stock(self.url)
        with locks.writing(self.url):
            self._claim()

    def _claim(self) -> None:
        ours = json.loads(json.dumps(asdict(self.layout)))
        theirs = asdict(stored_layout(self.url) or Layout(**ours))
        if theirs != ours:
            old, new = ({**one, **one["extractor"], "extractor": None} for one in (theirs, ours))
            changes = [
                f"{key} {old.get(key)!s:.60}, not {new.get(key)!s:.60}"
                for key in old | new
                if old.get(key) != new.get(key)
            ]
            raise UserError(f"{self.url} holds other features ({'; '.join(changes)}). Choose a new folder.")
        marker = files.join(self.url, MARKER)
        with suppress(UserError):
            if MARKER_FORMAT.read(marker) == ours:
                return
        MARKER_FORMAT.write(marker, ours)

    def missing(self, keys: dict[str, str]) -> list[str]:
        """The clips whose features are absent, or damaged: it reads all that is stored of the others."""
        places = self.stock.places(keys, verified=True)
        return [clip for clip in keys if clip not in places]

    def kept(self, clips: list[Clip], queries: list[Query], drop: Iterable[str] = ()) -> Kept:
        """What the store keeps beside these records. It refuses what `finish` would, so call it early."""
        named, kept = {clip.id for clip in clips}, Kept()
        if not self.replace:
            kept = find_kept(self.stock, named.union(drop))
            if earlier := kept.store or open_earlier(self.url):
                refuse_thinning(earlier, clips, queries)
        check_records(*kept.joined(clips, queries), self.layout.frames)
        return kept

    def write_shard(self, items: Iterable[tuple[str, str, Features]]) -> None:
        items = iter(items)
        if (first := next(items, None)) is None:
            return
        clips = []

        def records() -> Iterator[tuple[str, np.ndarray]]:
            for clip, key, features in chain([first], items):
                clips.append({"id": clip, "key": key})
                yield clip, _record(clip, features, self.layout)

        url = files.join(self.stock.folder, uuid.uuid4().hex)
        with files.create(f"{url}.arrow") as file:
            places = write_records(file, self.layout, records())
            entry: dict[str, Any] = {"bytes": file.tell()}
            file.seek(0)
            entry["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        placed = [clip | place for clip, place in zip(clips, places, strict=True)]
        INDEX.write(f"{url}.json", {"file": entry, "clips": placed})

    def finish(
        self,
        clips: list[Clip],
        queries: list[Query],
        keys: dict[str, str],
        vocabulary: list[str] | None = None,
        notes: dict[str, Any] | None = None,
        embeddings: Embeddings | None = None,
        tables: dict[str, pa.Table] | None = None,
        drop: Iterable[str] = (),
    ) -> Store:
        """`tables` are extra ones, each with a `clip` column. The stored clips `drop` are not kept."""
        with locks.writing(self.url):
            check_tables(tables or {}, clips)
            kept, earlier = self.kept(clips, queries, drop), open_earlier(self.url)
            if earlier and earlier.vocabulary and not vocabulary and not self.replace:
                raise UserError(
                    f"{self.url} holds another importer's queries and word list, which this input would "
                    "drop. Choose a new folder, or add --replace."
                )
            places = self.stock.places({clip.id: keys[clip.id] for clip in clips if clip.id in keys})
            if absent := [clip.id for clip in clips if clip.id not in places]:
                raise UserError(
                    f"{self.url} lacks the features of {len(absent)} clips: {some(absent)}. Run it again."
                )
            places |= kept.places
            clips, queries = kept.joined(clips, queries)
            notes = kept.joined_notes(notes or {}, clips)
            if shared := shared_sources(clips, queries):
                notes = notes | {"shared": shared}
            manifest = {
                "id": "",
                "layout": asdict(self.layout),
                "notes": notes,
                "files": {place["shard"]: place["file"] for place in places.values()},
                "vocabulary": vocabulary,
                "drawn": all(query.contrastive is None and query.random is None for query in queries),
            }
            rows = [vars(clip) | places[clip.id] for clip in clips]
            contents = _with_queries(self.url, manifest, pa.Table.from_pylist(rows, CLIP_SCHEMA), queries)
            contents |= kept.joined_tables(tables or {}, clips)
            if embeddings := kept.joined_embeddings(embeddings or {}, queries, contents):
                contents["texts"] = to_table(embeddings)
            manifest["content"] = content = content_id(self.layout, vocabulary, contents)
            manifest["id"] = earlier.id if earlier and _content_of(earlier) == content else content
            self._commit(manifest, contents, earlier)
        for kind in "kept", "shared":
            for what, count in notes.get(kind, {}).items():
                print(f"{kind.capitalize()}: {count:,} {what}.", file=sys.stderr)
        return Store(self.url)

    def _commit(self, manifest: dict[str, Any], tables: dict[str, pa.Table], earlier: Store | None) -> None:
        """Readers find a table in PENDING too, so writing the manifest switches to all of them at once."""
        pending, names = files.subfolder(self.url, PENDING), {}
        for name, table in tables.items():
            data = to_parquet(table)
            names[f"{name}.parquet"] = sha256 = hashlib.sha256(data).hexdigest()
            manifest["files"][f"{name}.parquet"] = {"bytes": len(data), "sha256": sha256}
            files.write(files.join(pending, f"{sha256}-{name}.parquet"), data)
        FORMAT.write(files.join(self.url, MANIFEST), manifest)
        for name, sha256 in names.items():
            files.move(files.join(pending, f"{sha256}-{name}"), files.join(self.url, name))
        for name in filter(TABLE.fullmatch, earlier.files.keys() - names if earlier else ()):
            files.remove(files.join(self.url, name))
        files.remove_tree(pending)
        files.remove_tree(files.subfolder(self.url, NEW_TEXTS))
        files.remove_unfinished(self.url)
        self.stock.tidy(manifest["files"])


def _content_of(store: Store) -> str | None:
    """The id that its content would get today. A store of format 1 keeps its own until that changes."""
    with suppress(Damaged):
        names = [name.removesuffix(".parquet") for name in filter(TABLE.fullmatch, store.files)]
        return store.manifest["content"] or content_id(
            store.layout, store.vocabulary, {name: store.table(name) for name in names}
        )
    return None


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def _record(clip: str, features: Features, layout: Layout) -> np.ndarray:
    """The features in their stored types, with zeros as padding."""
    record: np.ndarray = np.zeros((), record_type(layout))
    for name, array in vars(features).items():
        if array.shape != record[name].shape:
            raise UserError(f"Clip {clip}: its {name} have shape {array.shape}, not {record[name].shape}.")
        with np.errstate(over="ignore"):
            record[name] = array
    if not ((features.counts >= 0) & (features.counts <= layout.proposals)).all():
        raise UserError(f"Clip {clip}: a frame must have from 0 to {layout.proposals} proposals.")
    padding = np.arange(layout.proposals) >= features.counts[:, None]
    for name in "features", "boxes", "scores":
        record[name][padding] = 0
    for name in vars(features):
        if not np.isfinite(record[name]).all():
            raise UserError(
                f"Clip {clip}: its {name} hold a value that is not finite as {record[name].dtype}. "
                "Extract the clip again, or leave it out."
            )
    return record


def _with_queries(
    url: str, manifest: dict[str, Any], clips: pa.Table, queries: list[Query]
) -> dict[str, pa.Table]:
    """Both tables, with fixed distractors for each query of validation and test that has none."""
    store = Store(url, manifest | {"files": {CLIPS: {"sha256": ""}, QUERIES: {"sha256": ""}}})
    records = [vars(query) | {"roles": [vars(role) for role in query.roles]} for query in queries]
    store.clips, store.queries = clips, (table := pa.Table.from_pylist(records, QUERY_SCHEMA))
    held_out = np.concatenate([store.rows("val"), store.rows("test")])
    for mode, column in COLUMNS.items():
        lists = table[column].to_pylist()
        if rows := [row for row in held_out if lists[row] is None]:
            drawn = Sampler(store, pool_of("val")).distractors(np.array(rows), STORED_CLIPS - 1, mode, 0, 0)
            for row, chosen in zip(rows, drawn, strict=True):
                lists[row] = [store.clip_ids[clip] for clip in chosen if clip >= 0]
            field = QUERY_SCHEMA.field(column)
            table = table.set_column(QUERY_SCHEMA.get_field_index(column), field, pa.array(lists, field.type))
    return {"clips": clips, "queries": table}
