"""`vog data build-asrl`: make queries from captions and boxes, and join them to features."""

import dataclasses
import os
from collections import Counter
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from vog import documents, files, locks
from vog.asrl.build_queries import Labelled, label_segments
from vog.asrl.build_sources import Segment, read_segments
from vog.asrl.convert import from_asrl
from vog.asrl.features import SETTINGS, open_boxes
from vog.asrl.release import DICTIONARY, FRAMES, HEIGHT, WIDTH, Annotations, frame_times, parsing, valid_span
from vog.data import graphs
from vog.data.schema import NO_FEATURES, Clip, Features, Layout, Query
from vog.data.store import Store
from vog.data.texts import all_texts
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.language import load_labeller
from vog.runtime import ray_session

VIDEO_FILES = (".mp4", ".mkv", ".webm", ".mov", ".avi")
VIDEO_PROPOSALS = 20
INSTANT = 0.1  # seconds to either side of a segment that has no length


def build_asrl(
    captions: files.Location,
    entities: files.Location,
    out: files.Location,
    val: files.Location | None = None,
    labeller: files.Location = "rules",
    release: files.Location | None = None,
    videos: files.Location | None = None,
    proposals: str = "gt5",
    skip_missing: bool = False,
    replace: bool = False,
) -> Store:
    """Features come from the authors' `release` or from a folder of `videos`. With neither there are none."""
    if release and videos:
        raise UserError("--release and --videos are two sources of features. Give one.")
    load_labeller(os.fspath(labeller))  # a wrong name shows before Ray starts
    segments, skipped = read_segments(captions, entities, val)
    unannotated = sum(segment.tokens is None for segment in segments)
    if release or videos:  # features are too costly for clips that can have no box
        skipped["captions that Entities lacks"] = unannotated
        if not (segments := [segment for segment in segments if segment.tokens is not None]):
            raise UserError(f"{entities} annotates no caption of {captions}. Give files of the same videos.")

    def label() -> Labelled:
        found = label_segments(segments, os.fspath(labeller), with_graphs=bool(videos))
        found.skipped += skipped
        found.notes["captions_without_entities"] = unannotated
        return found

    def on_release(root: str) -> Annotations:
        return _on_release(root, proposals, skip_missing, label())

    with locks.writing(out):
        if release:
            return from_asrl(release, out, proposals, skip_missing, on_release, replace)
        if videos:
            paths = _find_videos(videos, segments, skip_missing)
            with ray_session():
                return _on_videos(label(), paths, out, replace)
        writer = StoreWriter(out, Layout(NO_FEATURES, FRAMES, 1, 1, 1), replace)
        return _without_features(label(), writer)


def _placed(found: Labelled, clips: dict[str, Clip], sizes: dict[str, tuple[float, float]]) -> list[Query]:
    """The queries of `clips`. Their boxes, their things' and the clips' are scaled from Entities' `sizes`."""

    def moved(clip: Clip, boxes: list[list[float]]) -> list[list[float]]:
        x, y = clip.width / sizes[clip.id][0], clip.height / sizes[clip.id][1]
        return [[x1 * x, y1 * y, x2 * x, y2 * y] for x1, y1, x2, y2 in boxes]

    for segment in found.segments:
        if clip := clips.get(segment.id):
            clip.boxes, clip.frames = moved(clip, segment.boxes), segment.frames
    for query in found.queries:
        if (clip := clips.get(query.clip)) and query.id in found.graphs:
            for thing in found.graphs[query.id]["things"]:
                thing["boxes"] = moved(clip, thing["boxes"])
    return [
        dataclasses.replace(
            query, roles=[dataclasses.replace(role, boxes=moved(clip, role.boxes)) for role in query.roles]
        )
        for query in found.queries
        if (clip := clips.get(query.clip))
    ]


def _clips(segments: list[Segment], adjusted: Counter[str]) -> dict[str, Clip]:
    return {
        one.id: Clip(one.id, one.video, WIDTH, HEIGHT, times=frame_times(one.span, one.duration, adjusted))
        for one in segments
    }


def _without_features(found: Labelled, writer: StoreWriter) -> Store:
    """For statistics and for reading. The aspect is unknown, so boxes stay as Entities has them."""
    adjusted: Counter[str] = Counter()
    clips = _clips(found.segments, adjusted)
    queries = _placed(found, clips, dict.fromkeys(clips, (WIDTH, HEIGHT)))
    shapes = [(FRAMES, 1, 1), (FRAMES, 1), (FRAMES, 1, 4), (FRAMES, 1), (FRAMES,)]
    nothing, keys = Features(*map(np.zeros, shapes)), dict.fromkeys(clips, "")
    writer.write_shard((clip, "", nothing) for clip in writer.missing(keys))
    notes = found.notes | {"skipped": dict(+found.skipped), "adjusted": dict(+adjusted)}
    return writer.finish(list(clips.values()), queries, keys, notes=notes)


def _on_release(root: str, proposals: str, skip_missing: bool, found: Labelled) -> Annotations:
    dictionary, box_url = files.join(root, DICTIONARY), files.join(root, SETTINGS[proposals].box_file)
    with parsing(dictionary):
        listed = documents.read_json(dictionary)["videos"]
        rows = {entry["id"]: row for row, entry in enumerate(listed)}
    absent = [segment.id for segment in found.segments if segment.id not in rows]
    if len(absent) == len(found.segments) or (absent and not skip_missing):
        raise UserError(
            f"{dictionary} lacks {len(absent):,} of the {len(found.segments):,} clips, such as {absent[0]}. "
            "Add --skip-missing, or make their features with --videos."
        )
    found.skipped["clips that the release does not list"] = len(absent)
    adjusted: Counter[str] = Counter()
    clips = _clips([segment for segment in found.segments if segment.id in rows], adjusted)
    with open_boxes(box_url) as (table, _), parsing(box_url):
        shapes = table.file["hw"][:].tolist()  # zeros for a clip that has no frames
        sizes = {clip: (shapes[rows[clip]][1] or WIDTH, shapes[rows[clip]][0] or HEIGHT) for clip in clips}
    durations = {segment.video: segment.duration for segment in found.segments}
    queries = _placed(found, clips, sizes)
    notes = found.notes | {"skipped": dict(+found.skipped)}
    return Annotations(clips, queries, {}, rows, len(listed), durations, None, adjusted, notes)


def _find_videos(folder: files.Location, segments: list[Segment], skip_missing: bool) -> dict[str, str]:
    """Each video's file, which is named by its id, with or without the `v_`."""
    folder = files.absolute(folder)
    names = {
        PurePosixPath(name).stem: name for name in files.listdir(folder) if name.lower().endswith(VIDEO_FILES)
    }
    wanted = {segment.video for segment in segments}
    paths = {
        video: files.join(folder, name)
        for video in wanted
        if (name := names.get(video) or names.get(video.removeprefix("v_")))
    }
    gaps = sorted(wanted - paths.keys())
    if not paths or (gaps and not skip_missing):
        advice = "Download them" + bool(paths) * ", or add --skip-missing"
        raise UserError("\n".join([*gaps, f"{folder} lacks these {len(gaps):,} videos. {advice}."]))
    return paths


def _on_videos(found: Labelled, paths: dict[str, str], out: files.Location, replace: bool) -> Store:
    from vog.video.annotations import AnnotatedClip
    from vog.video.embeddings import embed_texts
    from vog.video.from_videos import extract_missing, layout_for, sample_videos

    writer = StoreWriter(out, layout_for(out, frames=FRAMES, proposals=VIDEO_PROPOSALS), replace)
    adjusted: Counter[str] = Counter()
    annotated = []
    for one in found.segments:
        if one.video in paths:
            start, end = valid_span(one.span, one.duration, adjusted)
            start, end = (start, end) if start < end else (max(start - INSTANT, 0), end + INSTANT)
            annotated.append(AnnotatedClip(one.id, paths[one.video], one.split, one.video, start, end))
    sampled, unreadable = sample_videos(annotated, writer.layout)
    clips = {name: one.clip for name, one in sampled.items()}
    sizes = {name: (float(WIDTH), WIDTH * clip.height / clip.width) for name, clip in clips.items()}
    queries = _placed(found, clips, sizes)
    if clips:
        writer.kept(list(clips.values()), queries)
    unreadable |= extract_missing(writer, sampled)
    if not (clips := {name: clip for name, clip in clips.items() if name not in unreadable}):
        raise UserError(f"No clip could be read. {next(iter(unreadable.values()), 'Download the videos.')}")
    queries = [query for query in queries if query.clip in clips]
    found.skipped["clips without a video"] = len(found.segments) - len(annotated)
    found.skipped["unreadable clips"] = len(unreadable)
    notes = found.notes | {
        "skipped": dict(+found.skipped),
        "adjusted": dict(+adjusted),
        "unreadable": unreadable,
    }
    keys = {name: sampled[name].key for name in clips}
    rows = [{"query": query.id, "clip": query.clip} | found.graphs[query.id] for query in queries]
    tables = {graphs.TABLE: pa.Table.from_pylist(rows, graphs.SCHEMA)}
    embeddings = embed_texts(
        writer, writer.kept(list(clips.values()), queries).texts() | all_texts(queries, tables)
    )
    return writer.finish(
        list(clips.values()), queries, keys, notes=notes, embeddings=embeddings, tables=tables
    )
