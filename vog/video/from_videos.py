"""Make a store from videos and an annotations file."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray

from vog import files, locks, progress
from vog.data.records import refuse_leaks
from vog.data.schema import OPEN_VOCABULARY, Features, Layout
from vog.data.store import Store
from vog.data.texts import all_texts
from vog.data.writer import StoreWriter, stored_layout
from vog.errors import UserError
from vog.language.labeller import Labeller, load_labeller
from vog.model.detections import motion_width
from vog.perception.extractor import Extractor
from vog.perception.settings import describe, with_models
from vog.runtime import ray_session
from vog.video.actors import run_on_actors
from vog.video.annotations import AnnotatedClip, read_annotations
from vog.video.clips import SampledClip, sample_clips
from vog.video.decode import BadVideo
from vog.video.embeddings import embed_texts
from vog.video.moving import read_moving
from vog.video.queries import make_queries
from vog.video.sources import open_video

FRAMES = 10
SHARD_CLIPS = 16  # also the most work that an actor loses when it is stopped


class _ShardMaker:
    def __init__(self, writer: StoreWriter) -> None:
        self.writer, self.extract = writer, Extractor(writer.layout)

    def __call__(self, clips: list[dict]) -> dict[str, str]:
        failures, opened = {}, cache(open_video)

        def extracted() -> Iterator[tuple[str, str, Features]]:
            for clip in clips:
                try:
                    video = opened(clip["video"], clip["fps"] or None)
                    pictures, motions = read_moving(video, clip["frames"], clip["near"])
                except BadVideo as error:
                    failures[clip["id"]] = str(error)
                else:
                    yield clip["id"], clip["key"], self.extract(pictures, motions)

        self.writer.write_shard(extracted())
        return failures


def sample_videos(
    annotated: list[AnnotatedClip], layout: Layout
) -> tuple[dict[str, SampledClip], dict[str, str]]:
    """The clips that can be read, and why each of the others cannot."""
    by_video, frames, motion = defaultdict(list), layout.frames, motion_width(layout) > 0
    for clip in annotated:
        by_video[clip.video].append(clip)
    task: Any = ray.remote(lambda clips: sample_clips(clips, frames, motion))
    started = [task.remote(clips) for clips in by_video.values()]
    parts: Iterator[Any] = map(ray.get, progress.bar(started, desc="Reading", unit="video", delay=2))
    results = {name: clip for part in parts for name, clip in part.items()}
    sampled = {name: one for name, one in results.items() if isinstance(one, SampledClip)}
    refuse_leaks([(clip.id, clip.split, sampled[clip.id].shown) for clip in annotated if clip.id in sampled])
    return sampled, {name: why for name, why in results.items() if isinstance(why, str)}


def extract_missing(writer: StoreWriter, sampled: dict[str, SampledClip]) -> dict[str, str]:
    """Write the features that the store lacks. Returns why each clip that failed did."""
    missing = {
        name: sampled[name] for name in writer.missing({name: one.key for name, one in sampled.items()})
    }
    todo = [
        {"id": name, "key": one.key, "video": one.clip.video, "frames": one.frames, "near": one.near}
        | {"fps": float(one.fps or 0)}  # Arrow wants one type in every block
        for name, one in missing.items()
    ]
    return run_on_actors(partial(_ShardMaker, writer), todo, SHARD_CLIPS, doing="Extracting") if todo else {}


def layout_for(out: files.Location, **named: Any) -> Layout:
    """A store keeps its own settings, whatever the defaults are now. `named` are `describe`'s, or None."""
    named = {name: value for name, value in named.items() if value is not None}
    models = {name: os.fspath(named.pop(name)) for name in ("detector", "encoder") if name in named}
    if (stored := stored_layout(out)) and stored.extractor.get("name") == OPEN_VOCABULARY:
        return dataclasses.replace(stored, extractor=with_models(stored.extractor, **models), **named)
    named = {"frames": FRAMES} | named | models
    return describe(**named)


def from_videos(
    annotations: files.Location,
    out: files.Location,
    frames: int | None = None,
    proposals: int | None = None,
    detector: files.Location | None = None,
    encoder: files.Location | None = None,
    labeller: files.Location = "rules",
    replace: bool = False,
) -> Store:
    """Add the clips of `annotations` to a store, or correct them. With `replace` its other clips are dropped.

    Clips that cannot be read are left out, and listed with the cause in `store.notes["unreadable"]`.
    """
    annotated = read_annotations(annotations := os.fspath(annotations))
    roles = load_labeller(labeller := os.fspath(labeller))
    with locks.writing(out):
        layout = layout_for(out, frames=frames, proposals=proposals, detector=detector, encoder=encoder)
        return _store(annotations, annotated, StoreWriter(out, layout, replace), roles, labeller)


def _store(
    annotations: str, annotated: list[AnnotatedClip], writer: StoreWriter, roles: Labeller, labeller: str
) -> Store:
    with ray_session():
        sampled, unreadable = sample_videos(annotated, writer.layout)
        # Before the long part, so that a mistake shows at once.
        made = make_queries([c for c in annotated if c.id in sampled], sampled, roles)
        if sampled:
            writer.kept([one.clip for one in sampled.values()], made.queries)
        unreadable |= extract_missing(writer, sampled)
        if not (kept := [sampled[clip.id] for clip in annotated if clip.id not in unreadable]):
            raise UserError(f"No clip of {annotations} could be read. {next(iter(unreadable.values()))}")
        clips, is_read = [one.clip for one in kept], ~pc.field("clip").isin(pa.array(unreadable, pa.string()))
        queries = [query for query in made.queries if query.clip not in unreadable]
        tables = {name: table.filter(is_read) for name, table in made.tables.items()}
        embeddings = embed_texts(writer, writer.kept(clips, queries).texts() | all_texts(queries, tables))
    keys = {name: one.key for name, one in sampled.items()}
    skipped = {
        "unreadable clips": len(unreadable),
        "boxes outside their clip": sum(one.outside for one in kept),
        "boxed phrases in no role or noun phrase": made.unused,
        "boxed phrases far from every sampled frame": sum(one.unlabelled for one in kept),
    }
    notes = {
        "skipped": {why: n for why, n in skipped.items() if n},
        "unreadable": unreadable,
        "labeller": labeller,
    }
    return writer.finish(clips, queries, keys, notes=notes, embeddings=embeddings, tables=tables)
