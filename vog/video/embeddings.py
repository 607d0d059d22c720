"""Embed a store's texts with its extractor. What is done is saved as it comes, for a rerun to find."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from vog import files
from vog.data.earlier import open_earlier
from vog.data.texts import Embeddings, from_table, to_table
from vog.data.writer import NEW_TEXTS, StoreWriter, to_parquet
from vog.formats import Damaged
from vog.perception.extractor import Extractor
from vog.video.actors import run_on_actors

BATCH_TEXTS = 512  # also the most work that an actor loses when it is stopped


def _name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}.parquet"


class _Embedder:
    def __init__(self, writer: StoreWriter) -> None:
        self.folder, self.extractor = files.subfolder(writer.url, NEW_TEXTS), Extractor(writer.layout)

    def __call__(self, items: list[dict]) -> dict[str, str]:
        data = to_parquet(to_table(self.extractor.embed([(item["kind"], item["text"]) for item in items])))
        files.write(files.join(self.folder, _name(data)), data)
        return {}


def _saved(writer: StoreWriter) -> Embeddings:
    found: Embeddings = {}
    for name in files.listdir(folder := files.subfolder(writer.url, NEW_TEXTS)):
        if _name(data := files.read(files.join(folder, name))) == name:
            found |= from_table(pq.ParquetFile(pa.BufferReader(data)).read())
    return found


def embed_texts(writer: StoreWriter, texts: Iterable[tuple[str, str]]) -> Embeddings:
    """Of texts by kind. Only those that the store does not hold yet are embedded."""
    wanted, known = sorted(set(texts)), _saved(writer)
    with suppress(Damaged):  # then all is embedded again
        known |= earlier.embeddings() if (earlier := open_earlier(writer.url)) else {}
    if new := [key for key in wanted if key not in known]:
        items = [{"id": str(n), "kind": kind, "text": text} for n, (kind, text) in enumerate(new)]
        run_on_actors(partial(_Embedder, writer), items, BATCH_TEXTS, "text", BATCH_TEXTS, "Embedding")
        known = _saved(writer) | known
    return {key: known[key] for key in wanted}
