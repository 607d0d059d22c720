"""Make a store from videos and an annotations file."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

import ray

from vog.data.schema import Features
from vog.data.store import Store
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.language.labeller import load_labeller
from vog.runtime import ray_session
from vog.video.actors import run_on_actors
from vog.video.annotations import AnnotatedClip, read_annotations
from vog.video.clips import SampledClip, sample_clips
from vog.video.decode import BadVideo
from vog.video.embeddings import embed_queries
from vog.video.extractor import DETECTOR, ENCODER, Extractor, describe
from vog.video.queries import make_queries
from vog.video.sources import open_video

SHARD_CLIPS = 16  # also the most work that an actor loses when it is stopped


class _ShardMaker:
    def __init__(self, writer: StoreWriter) -> None:
        self.writer, self.extract = writer, Extractor(writer.layout)

    def __call__(self, clips: list[dict]) -> dict[str, str]:
        failures, opened = {}, cache(open_video)

        def extracted() -> Iterator[tuple[str, str, Features]]:
            for clip in clips:
                try:
                    pictures = list(opened(clip["video"]).read(clip["frames"]))
                except BadVideo as error:
                    failures[clip["id"]] = str(error)
                else:
                    yield clip["id"], clip["key"], self.extract(pictures)

        self.writer.write_shard(extracted())
        return failures


def sample_videos(
    annotated: list[AnnotatedClip], frames: int
) -> tuple[dict[str, SampledClip], dict[str, str]]:
    """The clips that can be read, and why each of the others cannot."""
    by_video = defaultdict(list)
    for clip in annotated:
        by_video[clip.video].append(clip)
    task = ray.remote(sample_clips)
    parts = ray.get([task.remote(clips, frames) for clips in by_video.values()])
    results = {name: clip for part in parts for name, clip in part.items()}
    sampled = {name: one for name, one in results.items() if isinstance(one, SampledClip)}
    return sampled, {name: why for name, why in results.items() if isinstance(why, str)}


def extract_missing(writer: StoreWriter, sampled: dict[str, SampledClip]) -> dict[str, str]:
    """Write the features that the store lacks. Returns why each clip that failed did."""
    keys = {name: one.key for name, one in sampled.items()}
    todo = [
        {"id": name, "key": keys[name], "video": sampled[name].clip.video, "frames": sampled[name].frames}
        for name in writer.missing(keys)
    ]
    return run_on_actors(partial(_ShardMaker, writer), todo, SHARD_CLIPS) if todo else {}


def from_videos(
    annotations: str,
    out: str,
    frames: int = 10,
    proposals: int = 20,
    detector: str = DETECTOR,
    encoder: str = ENCODER,
    labeller: str = "rules",
) -> Store:
    """Clips that cannot be read are left out, and listed with the cause in `store.notes["unreadable"]`."""
    annotated = read_annotations(annotations)
    roles = load_labeller(labeller)
    writer = StoreWriter(out, describe(frames, proposals, detector, encoder))
    with ray_session():
        sampled, unreadable = sample_videos(annotated, frames)
        # Before the long part, so that a mistake in a sentence shows at once.
        queries, unused = make_queries([c for c in annotated if c.id in sampled], sampled, roles)
        unreadable |= extract_missing(writer, sampled)
        queries = [query for query in queries if query.clip not in unreadable]
        embeddings = embed_queries(writer, queries)
    keys = {name: one.key for name, one in sampled.items()}
    kept = [sampled[clip.id] for clip in annotated if clip.id not in unreadable]
    if not kept:
        raise UserError(f"No clip of {annotations} could be read. {next(iter(unreadable.values()))}")
    skipped = {
        "unreadable clips": len(unreadable),
        "boxes outside their clip": sum(one.outside for one in kept),
        "boxed phrases in no role": unused,
    }
    notes = {
        "skipped": {why: n for why, n in skipped.items() if n},
        "unreadable": unreadable,
        "labeller": labeller,
    }
    return writer.finish([one.clip for one in kept], queries, keys, notes=notes, embeddings=embeddings)
