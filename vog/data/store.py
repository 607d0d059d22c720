"""Read a store: its manifest, its tables of clips and queries, and the same as flat arrays."""

import hashlib
import re
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vog import files
from vog.data.schema import NO_FEATURES, SPLITS, Clip, Layout, Query, Role
from vog.data.shards import ADVICE, ShardReader, damaged
from vog.data.texts import Embeddings, Texts, from_table
from vog.errors import UserError
from vog.formats import Format

MANIFEST, CLIPS, QUERIES, TEXTS = "manifest.json", "clips.parquet", "queries.parquet", "texts.parquet"
TABLE = re.compile(r"[a-z][a-z0-9_]*\.parquet")
PENDING = ".vog-pending"  # holds new tables, by checksum, until the manifest that lists them is written


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    # Its id was a hash of Parquet's bytes. Only the authors' release came with groups, and with a word list.
    return manifest | {"content": None, "drawn": manifest["vocabulary"] is None}


FORMAT = Format("vog-store", [_from_version_1], checksum_since=2, advice=ADVICE)

_STRINGS = pa.list_(pa.string())
_BOXES = [("boxes", pa.list_(pa.list_(pa.float32(), 4))), ("frames", pa.list_(pa.int32()))]
CLIP_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("source", pa.string()),
        ("width", pa.float64()),
        ("height", pa.float64()),
        *_BOXES,
        ("video", pa.string()),
        ("times", pa.list_(pa.float64())),
        ("numbers", pa.list_(pa.int64())),
        ("pictures", pa.string()),
        ("shard", pa.string()),
        ("offset", pa.int64()),
        ("crc32", pa.int64()),
    ]
)
QUERY_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("clip", pa.string()),
        ("split", pa.string()),
        ("sentence", pa.string()),
        (
            "roles",
            pa.list_(pa.struct([("name", pa.string()), ("words", _STRINGS), ("lemmas", _STRINGS), *_BOXES])),
        ),
        ("contrastive", _STRINGS),
        ("random", _STRINGS),
    ]
)


@dataclass
class Roles:
    """The A roles of all Q queries, in order. Item i of a ragged array is `[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray  # [Q + 1]
    names: np.ndarray  # [A] str
    word_offsets: np.ndarray  # [A + 1]
    word_codes: np.ndarray  # into word_list
    word_list: list[str]
    lemma_offsets: np.ndarray  # [A + 1]
    lemma_codes: np.ndarray  # into lemma_list
    lemma_list: list[str]
    box_offsets: np.ndarray  # [A + 1]
    boxes: np.ndarray  # [G, 4] float32
    frames: np.ndarray  # [G]


@dataclass
class Annotations:
    """Every annotated box of all N clips, in file order."""

    offsets: np.ndarray  # [N + 1]
    boxes: np.ndarray  # [G, 4] float32
    frames: np.ndarray  # [G]


def _integers(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False).astype(np.int64)


def _coded(lists: pa.ListArray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    coded = lists.flatten().dictionary_encode()
    return _integers(lists.offsets), _integers(coded.indices), coded.dictionary.to_pylist()


def _boxes(boxes: pa.ListArray, frames: pa.ListArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    corners = np.array(boxes.flatten().flatten()).reshape(-1, 4)
    return _integers(boxes.offsets), corners, _integers(frames.flatten())


def _query(record: dict[str, Any]) -> Query:
    return Query(roles=[Role(**role) for role in record.pop("roles")], **record)


def _clip(record: dict[str, Any]) -> Clip:
    return Clip(**{field.name: record[field.name] for field in fields(Clip) if field.name in record})


def _read_manifest(url: str) -> dict[str, Any]:
    if not files.exists(files.join(url, MANIFEST)):
        raise UserError(
            f"{url} is not a finished store: it has no {MANIFEST}. Check the path, or run the `vog data` "
            "command that makes it to its end."
        )
    return FORMAT.read(files.join(url, MANIFEST))


class Store:
    """An immutable data set. It pickles as its address, and a process opens each pickled store once."""

    def __init__(self, url: files.Location, manifest: dict[str, Any] | None = None) -> None:
        self.url = files.absolute(url)
        self.origin = self.url  # where other nodes find it, which differs for a node's own copy
        self.manifest = manifest or _read_manifest(self.url)
        try:
            self.id: str = self.manifest["id"]
            self.layout = Layout(**self.manifest["layout"])
            self.notes: dict[str, Any] = self.manifest["notes"]
            self.vocabulary: list[str] | None = self.manifest["vocabulary"]
            self.files: dict[str, dict[str, Any]] = self.manifest["files"]  # bytes and sha256, by path
            self._version = self.id, self.files[CLIPS]["sha256"], self.files[QUERIES]["sha256"]
        except (KeyError, TypeError) as error:
            raise damaged(files.join(self.url, MANIFEST), f"an entry is missing or wrong ({error})") from None
        if stray := self.files.keys() - {*filter(TABLE.fullmatch, self.files), *self.shard_names}:
            raise damaged(files.join(self.url, MANIFEST), f"it lists {min(stray)!r}, which no store has")
        self._tables: dict[str, pa.Table] = {}

    def __reduce__(self) -> tuple:
        return _reopen, (self.origin, self._version)

    def locate(self, name: str) -> str:
        """The URL of one of `files`. A writer that was killed may have left a table in PENDING."""
        if TABLE.fullmatch(name):
            folder, pending = files.join(self.url, PENDING), f"{self.files[name].get('sha256')}-{name}"
            if pending in files.sizes(folder):
                return files.join(folder, pending)
        return files.join(self.url, name)

    def _table(self, name: str) -> pa.Table:
        for _ in range(2):  # a writer may move it meanwhile
            data = files.read(url) if files.exists(url := self.locate(name)) else b""
            if hashlib.sha256(data).hexdigest() == self.files[name]["sha256"]:
                return pq.ParquetFile(pa.BufferReader(data)).read().combine_chunks()
        if _read_manifest(self.url)["files"].get(name) != self.files[name]:
            raise _changed(self.url)
        raise damaged(url, "its checksum is not the manifest's" if data else "it is missing or empty")

    @property
    def table_names(self) -> list[str]:
        """Of the extra tables, each of which has a `clip` column."""
        extra = set(filter(TABLE.fullmatch, self.files)) - {CLIPS, QUERIES, TEXTS}
        return sorted(name.removesuffix(".parquet") for name in extra)

    def table(self, name: str) -> pa.Table:
        if f"{name}.parquet" not in self.files:
            raise UserError(f"{self.url} has no table of {name}. Run the command that made it again.")
        if name not in self._tables:
            self._tables[name] = self._table(f"{name}.parquet")
        return self._tables[name]

    @cached_property
    def clips(self) -> pa.Table:
        return self._table(CLIPS)

    @cached_property
    def queries(self) -> pa.Table:
        return self._table(QUERIES)

    def embeddings(self) -> Embeddings:
        return from_table(self._table(TEXTS)) if TEXTS in self.files else {}

    @cached_property
    def texts(self) -> Texts:
        if TEXTS not in self.files:
            raise UserError(f"{self.url} has no {TEXTS}, which model.prior needs. Run its importer again.")
        return Texts.of(self.all_queries(), self.embeddings(), self.layout)

    @cached_property
    def shards(self) -> ShardReader:
        if stray := set(self.clips["shard"].unique().to_pylist()) - set(self.shard_names):
            raise damaged(
                files.join(self.url, CLIPS), f"it names {min(stray)}, which is not a shard of the store"
            )
        return ShardReader(self.url, self.layout, self.clips)

    @property
    def shard_names(self) -> list[str]:
        return [name for name in self.files if re.fullmatch(r"shards/\w+\.arrow", name)]

    @cached_property
    def clip_ids(self) -> list[str]:
        return self.clips["id"].to_pylist()

    @cached_property
    def clip_sizes(self) -> np.ndarray:
        return np.stack([self.clips["width"], self.clips["height"]], 1).astype(np.float32)

    @cached_property
    def clip_sources(self) -> np.ndarray:
        return _integers(self.clips["source"].combine_chunks().dictionary_encode().indices)

    @cached_property
    def pictures(self) -> list[set[str]]:
        """Fingerprints of each clip. Two clips, of any stores, show the same pictures if they share one.

        One is the importer's. The other, of the clip's id and features, is all that format 1 can give.
        """
        if self.layout.extractor == NO_FEATURES:
            return [set() for _ in self.clip_ids]
        given = self.clips["pictures"].to_pylist() if "pictures" in self.clips.column_names else repeat(None)
        return [
            {hashlib.sha256(mark.encode()).hexdigest()[:16] for mark in (own, f"{clip} {crc32}") if mark}
            for clip, crc32, own in zip(self.clip_ids, self.clips["crc32"].to_pylist(), given, strict=False)
        ]

    @cached_property
    def query_clips(self) -> np.ndarray:
        return _integers(pc.index_in(self.queries["clip"], self.clips["id"]).combine_chunks())

    @cached_property
    def roles(self) -> Roles:
        lists = self.queries["roles"].combine_chunks()
        name, words, lemmas, boxes, frames = lists.flatten().flatten()
        names = np.array(name.to_pylist(), dtype=str)
        return Roles(_integers(lists.offsets), names, *_coded(words), *_coded(lemmas), *_boxes(boxes, frames))

    @cached_property
    def annotations(self) -> Annotations:
        return Annotations(
            *_boxes(self.clips["boxes"].combine_chunks(), self.clips["frames"].combine_chunks())
        )

    def rows(self, split: str) -> np.ndarray:
        """The queries of `split` that have a box."""
        if split not in SPLITS:
            raise UserError(f"There is no split {split!r}. Choose one of {', '.join(SPLITS)}.")
        boxed = np.diff(self.roles.box_offsets[self.roles.offsets]) > 0
        return np.flatnonzero(boxed & np.asarray(pc.equal(self.queries["split"], split), dtype=bool))

    def query(self, row: int) -> Query:
        return _query(*self.queries.slice(int(row), 1).to_pylist())

    def clip(self, row: int) -> Clip:
        return _clip(*self.clips.slice(int(row), 1).to_pylist())

    def all_queries(self) -> list[Query]:
        return list(map(_query, self.queries.to_pylist()))

    def all_clips(self) -> list[Clip]:
        return list(map(_clip, self.clips.to_pylist()))


def _changed(url: str) -> UserError:
    return UserError(f"{url} was changed while it was in use. Run the command again.")


@lru_cache(4)
def _reopen(url: str, version: tuple[str, ...]) -> Store:
    if (store := Store(url))._version != version:
        raise _changed(url)
    return store
