"""Turn groups of clips into padded arrays. It runs on a worker's threads, or as a Ray Data stage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vog.data.boxes import iou
from vog.data.schema import NO_FEATURES, Layout
from vog.data.store import Store
from vog.errors import UserError


def proposal_count(layout: Layout, proposals: str) -> int:
    if layout.extractor == NO_FEATURES:
        raise UserError("The store has no features. Build it with --release or --videos.")
    stored = layout.proposals
    return stored if proposals == "all" else min(stored, 5 if proposals == "gt5" else int(proposals))


def choose_proposals(store: Store, clip: int, record: np.ndarray, proposals: str) -> np.ndarray:
    """The proposals to keep in each frame, [F, P], with the padding last.

    GT5 takes each annotated box's best match, however poor, in file order, and then the best scores.
    """
    stored, kept = store.layout.proposals, proposal_count(store.layout, proposals)
    real = np.arange(stored) < record["counts"][:, None]
    priority = np.where(real, -record["scores"], np.inf).argsort(kind="stable").argsort()
    if proposals == "gt5":
        own = slice(*store.annotations.offsets[clip : clip + 2])
        frames = store.annotations.frames[own]
        overlaps = iou(store.annotations.boxes[own, None], record["boxes"][frames])
        matches = np.where(real[frames], overlaps, -1).argmax(1)
        np.minimum.at(priority, (frames, matches), np.arange(-len(frames), 0))
    return priority.argsort()[:, :kept]


def gather(
    store: Store, clips: np.ndarray, proposals: str = "all", empty: Callable[..., Any] = np.empty
) -> dict[str, np.ndarray]:
    """Read `clips` [B, C], where -1 is no clip. Padding is zeros.

    Returns features [B, C, F, P, D], segments [B, C, F, S], boxes [B, C, F, P, 4] and valid [B, C, F, P].
    `empty(shape, dtype)` allocates the two large arrays, for example in pinned memory.
    """
    layout, flat = store.layout, clips.reshape(-1)
    kept = proposal_count(store.layout, proposals)
    frames = (*clips.shape, layout.frames)
    batch = {
        "features": empty((*frames, kept, layout.proposal_width), np.float16),
        "segments": empty((*frames, layout.segment_width), np.float16),
        "boxes": np.empty((*frames, kept, 4), np.float32),
        "scores": np.empty((*frames, kept), np.float32),
        "counts": np.empty(frames, np.int32),
    }
    out = {name: array.reshape(len(flat), *array.shape[clips.ndim :]) for name, array in batch.items()}
    places = np.flatnonzero(flat >= 0).tolist()
    rows = flat[places].tolist()
    if len(places) < len(flat):
        for array in out.values():
            array[flat < 0] = 0
    if kept == layout.proposals:
        store.shards.read_into(rows, places, out)
    else:
        each_frame = np.arange(layout.frames)[:, None]
        for place, row, record in zip(places, rows, store.shards.records(rows), strict=True):
            chosen = choose_proposals(store, row, record, proposals)
            for name in "features", "boxes":
                out[name][place] = record[name][each_frame, chosen]
            for name in "segments", "counts":
                out[name][place] = record[name]
    del batch["scores"]
    batch["valid"] = np.arange(kept) < batch.pop("counts")[..., None]
    return batch
