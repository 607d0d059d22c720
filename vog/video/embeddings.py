"""Embed the text of a store's queries with its extractor."""

from contextlib import suppress
from functools import partial

import numpy as np

from vog.data.earlier import open_earlier
from vog.data.schema import Layout, Query
from vog.data.texts import Embeddings, texts_of
from vog.data.writer import StoreWriter
from vog.formats import Damaged
from vog.perception.extractor import Extractor
from vog.video.actors import run_on_actors

BATCH_TEXTS = 64


class _Embedder:
    def __init__(self, layout: Layout) -> None:
        self.extractor = Extractor(layout)

    def __call__(self, items: list[dict]) -> dict[str, bytes]:
        found = self.extractor.embed([(item["kind"], item["text"]) for item in items])
        return {item["id"]: found[item["kind"], item["text"]].tobytes() for item in items}


def embed_queries(writer: StoreWriter, queries: list[Query]) -> Embeddings:
    """Only texts that the store does not hold yet are embedded."""
    wanted = sorted({key for query in queries for key in texts_of(query)})
    known: Embeddings = {}
    with suppress(Damaged):  # then all is embedded again
        known = earlier.embeddings() if (earlier := open_earlier(writer.url)) else {}
    if new := [key for key in wanted if key not in known]:
        items = [{"id": str(n), "kind": kind, "text": text} for n, (kind, text) in enumerate(new)]
        vectors = run_on_actors(
            partial(_Embedder, writer.layout), items, BATCH_TEXTS, "text", BATCH_TEXTS, "Embedding"
        )
        for n, vector in vectors.items():
            known[new[int(n)]] = np.frombuffer(vector, np.float16)
    return {key: known[key] for key in wanted}
