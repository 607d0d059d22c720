"""Verify a store, and measure how many of its boxes the proposals can reach."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from vog import files
from vog.data.boxes import iou
from vog.data.gather import choose_proposals
from vog.data.records import check_records, shared_sources
from vog.data.schema import SPLITS
from vog.data.shards import verify
from vog.data.stock import read_index
from vog.data.store import Store
from vog.data.writer import MARKER, MARKER_FORMAT
from vog.errors import UserError

_BYTES_AT_ONCE = 128 * 2**20


def recall(store: Store) -> dict[str, float | None]:
    """The percentage of annotated boxes that a proposal of their frame overlaps with IoU >= 0.5.

    Keyed by which proposals count, `all` or `gt5`. None for a store with no box.
    """
    annotations = store.annotations
    rows = np.flatnonzero(np.diff(annotations.offsets)).tolist()
    step = max(1, _BYTES_AT_ONCE // store.shards.type.itemsize)
    found = {"all": 0, "gt5": 0}
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        for row, record in zip(part, store.shards.records(part), strict=True):
            own = slice(*annotations.offsets[row : row + 2])
            frames = annotations.frames[own]
            # Padding is an empty box, which overlaps nothing.
            hits = iou(annotations.boxes[own, None], record["boxes"][frames]) >= 0.5
            found["all"] += int(hits.any(1).sum())
            if store.layout.proposals > 5:
                hits = np.take_along_axis(hits, choose_proposals(store, row, record, "gt5")[frames], 1)
            found["gt5"] += int(hits.any(1).sum())
    return {name: 100 * count / len(annotations.frames) if rows else None for name, count in found.items()}


def check(data: files.Location) -> dict[str, Any]:
    """Read all of a store. Raises a UserError that lists every damaged file."""
    store = Store(data)

    def fault(name: str) -> str | None:
        try:
            if name in store.files:
                verify(store.locate(name), store.files[name])
            elif files.exists(url := files.join(store.url, name)):  # only a writer needs these
                MARKER_FORMAT.read(url) if name == MARKER else read_index(url)
        except UserError as error:
            return str(error)
        return None

    names = [*store.files, MARKER, *(name.replace(".arrow", ".json") for name in store.shard_names)]
    with ThreadPoolExecutor(8) as pool:
        if faults := list(filter(None, pool.map(fault, names))):
            raise UserError("\n".join(faults))
    clips, queries = store.all_clips(), store.all_queries()
    check_records(clips, queries, store.layout.frames)
    return {
        "id": store.id,
        "clips": len(store.clips),
        "queries": {split: len(store.rows(split)) for split in SPLITS},
        "shards": len(store.shard_names),
        "bytes": sum(file["bytes"] for file in store.files.values()),
        "recall": recall(store),
        "skipped": store.notes.get("skipped", {}),
        "shared": shared_sources(clips, queries),
    }
