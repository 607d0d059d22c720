"""Write a store: shards from any number of processes, then the tables, then the manifest."""

import hashlib
import json
import math
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vog import documents, files
from vog.data.groups import COLUMNS, STORED_CLIPS, pool_of
from vog.data.sampling import Sampler
from vog.data.schema import MAX_ROLES, SPLITS, Clip, Features, Layout, Query
from vog.data.shards import record_type, write_records
from vog.data.store import CLIP_SCHEMA, CLIPS, FORMAT, MANIFEST, QUERIES, QUERY_SCHEMA, TEXTS, Store
from vog.data.texts import Embeddings, to_table
from vog.errors import UserError

MARKER = "layout.json"


class StoreWriter:
    """Features are kept by clip id and content key, so a rerun extracts only what is new or changed."""

    def __init__(self, url: str, layout: Layout) -> None:
        self.url, self.layout = files.absolute(url), layout
        self.shards = files.subfolder(self.url, "shards")
        marker = files.join(self.url, MARKER)
        ours = json.loads(json.dumps(FORMAT | asdict(layout)))
        if not (names := files.listdir(self.url)):
            documents.write_json(marker, ours)
        elif MARKER not in names or not isinstance(theirs := documents.read_json(marker), dict):
            raise UserError(f"{self.url} is not empty and is not a store. Choose a new or empty folder.")
        elif changes := [
            f"{key} {theirs.get(key)}, not {ours[key]}" for key in ours if theirs.get(key) != ours[key]
        ]:
            raise UserError(f"{self.url} holds other features ({'; '.join(changes)}). Choose a new folder.")

    def _stored(self) -> dict[tuple[str, str], dict[str, Any]]:
        """Where each (clip id, key) lies. A shard counts once its index is written, and while it is whole."""
        sizes = files.sizes(self.shards)
        names = [name.removesuffix(".json") for name in sorted(sizes) if name.endswith(".json")]
        with ThreadPoolExecutor(16) as pool:
            indexes = pool.map(
                documents.read_json, [files.join(self.shards, f"{name}.json") for name in names]
            )
        return {
            (clip["id"], clip["key"]): clip | {"shard": f"shards/{name}.arrow", "file": index["file"]}
            for name, index in zip(names, indexes, strict=True)
            if sizes.get(f"{name}.arrow") == index.get("file", {}).get("bytes", -1)
            for clip in index["clips"]
        }

    def missing(self, keys: dict[str, str]) -> list[str]:
        stored = self._stored()
        return [clip for clip, key in keys.items() if (clip, key) not in stored]

    def write_shard(self, items: Iterable[tuple[str, str, Features]]) -> None:
        items = iter(items)
        if (first := next(items, None)) is None:
            return
        clips = []

        def records() -> Iterator[tuple[str, np.ndarray]]:
            for clip, key, features in chain([first], items):
                clips.append({"id": clip, "key": key})
                yield clip, _record(clip, features, self.layout)

        url = files.join(self.shards, uuid.uuid4().hex)
        with files.create(f"{url}.arrow") as file:
            places = write_records(file, self.layout, records())
            entry: dict[str, Any] = {"bytes": file.tell()}
            file.seek(0)
            entry["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        placed = [clip | place for clip, place in zip(clips, places, strict=True)]
        documents.write_json(f"{url}.json", {"file": entry, "clips": placed})

    def finish(
        self,
        clips: list[Clip],
        queries: list[Query],
        keys: dict[str, str],
        vocabulary: list[str] | None = None,
        notes: dict[str, Any] | None = None,
        embeddings: Embeddings | None = None,
    ) -> Store:
        check_records(clips, queries, self.layout.frames)
        stored = self._stored()
        if absent := [clip.id for clip in clips if (clip.id, keys.get(clip.id)) not in stored]:
            raise UserError(
                f"{self.url} lacks the features of {len(absent)} clips, such as {absent[0]}. Run it again."
            )
        places = [stored[clip.id, keys[clip.id]] for clip in clips]
        manifest = FORMAT | {
            "id": "",
            "layout": asdict(self.layout),
            "notes": notes or {},
            "files": {place["shard"]: place["file"] for place in places},
            "vocabulary": vocabulary,
        }
        draft = Store(self.url, manifest)
        draft.clips = pa.Table.from_pylist(
            [vars(clip) | place for clip, place in zip(clips, places, strict=True)], CLIP_SCHEMA
        )
        rows = [vars(query) | {"roles": [vars(role) for role in query.roles]} for query in queries]
        draft.queries = pa.Table.from_pylist(rows, QUERY_SCHEMA)
        tables = {CLIPS: draft.clips, QUERIES: _with_distractors(draft)}

        # Where the pixels and the features lie is not content.
        fingerprint = hashlib.sha256(json.dumps([manifest["layout"], vocabulary], sort_keys=True).encode())
        for table in draft.clips.drop_columns(["video", "shard", "offset"]), tables[QUERIES]:
            fingerprint.update(_parquet(table))
        manifest["id"] = fingerprint.hexdigest()[:16]

        for name, table in (tables | ({TEXTS: to_table(embeddings)} if embeddings else {})).items():
            data = _parquet(table)
            files.write(files.join(self.url, name), data)
            draft.files[name] = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        documents.write_json(files.join(self.url, MANIFEST), manifest)
        files.remove_unfinished(self.shards)
        return Store(self.url)


def _parquet(table: pa.Table) -> bytes:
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


def _check_boxes(owner: str, boxes: list[list[float]], box_frames: list[int], frames: int) -> None:
    if len(boxes) != len(box_frames) or not all(0 <= frame < frames for frame in box_frames):
        raise UserError(f"{owner}: each box needs one frame, from 0 to {frames - 1}.")
    if not all(len(box) == 4 and all(map(math.isfinite, box)) for box in boxes):
        raise UserError(f"{owner}: a box must be four finite numbers, x1, y1, x2, y2.")


def _with_distractors(store: Store) -> pa.Table:
    """The queries, with fixed distractors for each of validation and test that has none."""
    table = store.queries
    held_out = np.concatenate([store.rows("val"), store.rows("test")])
    for mode, column in COLUMNS.items():
        lists = table[column].to_pylist()
        if rows := [row for row in held_out if lists[row] is None]:
            drawn = Sampler(store, pool_of("val")).distractors(np.array(rows), STORED_CLIPS - 1, mode, 0, 0)
            for row, clips in zip(rows, drawn, strict=True):
                lists[row] = [store.clip_ids[clip] for clip in clips if clip >= 0]
            field = QUERY_SCHEMA.field(column)
            table = table.set_column(QUERY_SCHEMA.get_field_index(column), field, pa.array(lists, field.type))
    return table
