"""A store's id: a hash of all that a model reads, by value, so that no encoding or place changes it."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vog.data.schema import Layout
from vog.formats import checksum

_CLIP_CONTENT = ["id", "width", "height", "boxes", "frames", "times", "crc32"]


def _values(array: pa.Array) -> Iterator[bytes]:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    yield np.asarray(array.is_valid()).tobytes()
    array, kind = array.drop_null(), array.type
    if pa.types.is_null(kind):
        return
    if pa.types.is_struct(kind):
        for field, column in zip(kind, array.flatten(), strict=True):
            yield field.name.encode()
            yield from _values(column)
    elif pa.types.is_nested(kind):
        yield np.asarray(pc.list_value_length(array), "<i8").tobytes()
        yield from _values(array.flatten())
    elif pa.types.is_primitive(kind):
        yield str(kind).encode()
        yield np.asarray(array).tobytes()
    else:
        items = array.cast(pa.large_binary())
        yield np.asarray(pc.binary_length(items), "<i8").tobytes()
        yield b"".join(items.to_pylist())


def content_id(layout: Layout, vocabulary: list[str] | None, tables: dict[str, pa.Table]) -> str:
    """Features count through each clip's checksum. Of sources, only which clips share one counts."""
    clips = tables["clips"]
    sources = clips["source"].combine_chunks().dictionary_encode().indices
    tables = tables | {"clips": clips.select(_CLIP_CONTENT).append_column("source", sources)}
    if "texts" in tables:
        tables["texts"] = tables["texts"].sort_by([("kind", "ascending"), ("text", "ascending")])
    digest = hashlib.sha256(checksum([asdict(layout), vocabulary]).encode())
    for name, table in sorted(tables.items()):
        for column in sorted(table.column_names):
            for part in f"{name}.{column}".encode(), *_values(table[column].combine_chunks()):
                digest.update(len(part).to_bytes(8, "little"))
                digest.update(part)
    return digest.hexdigest()[:16]
