"""Writes a store of synthetic clips."""

from collections.abc import Iterable
from functools import partial

from vog import files, locks
from vog.data.store import Store
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.synth import DEFAULT_CLIPS, MAX_CLIPS
from vog.synth.features import HARD_LAYOUT, LAYOUT, extract
from vog.synth.scenes import annotate, clip_id

SHARD_CLIPS = 1000
_SPLITS = ("train",) * 8 + ("val", "test")  # by index, so that a larger store extends a smaller one


def synthesize(
    out: files.Location, clips: int = DEFAULT_CLIPS, seed: int = 0, hard: bool = False, replace: bool = False
) -> Store:
    """Writes the clips that `out` lacks: on Ray Data, unless they fit one shard."""
    if not 1 <= clips <= MAX_CLIPS:
        raise UserError(f"--clips {clips} is not possible: it must be from 1 to {MAX_CLIPS}.")
    ids = [clip_id(seed, index) for index in range(clips)]
    keys = dict(zip(ids, ids, strict=True))
    annotated = [annotate(clip, _SPLITS[index % len(_SPLITS)]) for index, clip in enumerate(ids)]
    records = [clip for clip, _ in annotated], [query for _, query in annotated]
    with locks.writing(out):
        writer = StoreWriter(out, HARD_LAYOUT if hard else LAYOUT, replace)
        if (kept := writer.kept(*records).clips) and kept[0].id != clip_id(seed, clips):
            raise UserError(
                f"{writer.url} holds clips of another seed. Choose a new folder, or add --replace."
            )
        missing = writer.missing(keys)
        if len(missing) > SHARD_CLIPS:
            _write_on_ray(writer, missing)
        elif missing:
            _write_shard(writer, missing)
        return writer.finish(*records, keys)


def _write_shard(writer: StoreWriter, ids: Iterable[str]) -> None:
    writer.write_shard((clip, clip, extract(clip, writer.layout)) for clip in ids)


def _write_row(writer: StoreWriter, row: dict) -> dict:
    _write_shard(writer, map(str, row["ids"]))
    return {"clips": len(row["ids"])}


def _write_on_ray(writer: StoreWriter, ids: list[str]) -> None:
    import ray.data

    from vog.runtime import ray_session

    shards = [{"ids": ids[start : start + SHARD_CLIPS]} for start in range(0, len(ids), SHARD_CLIPS)]
    with ray_session():
        ray.data.from_items(shards).map(partial(_write_row, writer)).materialize()
