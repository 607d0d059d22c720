"""Make an index of videos, or bring one up to date."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from dataclasses import replace as changed
from functools import partial
from typing import Any

import pyarrow as pa
import ray
import torch

from vog import files, locks, progress
from vog.data.schema import Clip, Features, Layout
from vog.data.store import MANIFEST, Store
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.formats import Damaged
from vog.index import entries
from vog.index.entries import Known
from vog.perception.extractor import Extractor, stack
from vog.perception.settings import describe
from vog.resources import is_private
from vog.run import Run
from vog.runtime import ray_session
from vog.tracking.watch import watch
from vog.video.actors import run_on_actors
from vog.video.decode import BadVideo
from vog.video.sources import list_videos, open_video

# A keyframe takes about 130 kB, so these two keep an hour under 400 MB.
REGIONS, DENSITY = 48, 0.6
MOST_THREADS = 8


class _Watcher:
    """An actor's work. A video is done once its entry is written, which follows its shard."""

    def __init__(self, writer: StoreWriter, threads: int) -> None:
        torch.set_num_threads(threads)
        self.writer, self.extractor = writer, Extractor(writer.layout)

    def __call__(self, videos: list[dict[str, Any]]) -> dict[str, str]:
        failures = {}
        for video in videos:
            key = video.pop("id")
            try:
                self._watch(Known(**video))
            except BadVideo as error:
                failures[key] = str(error)
        return failures

    def _watch(self, known: Known) -> None:
        if Known.of(video := open_video(known.video)).key != known.key:
            raise BadVideo(f"{known.video} has changed since it was listed. Index it again.")
        with entries.writing(self.writer.url, known.key) as entry:

            def keyframes() -> Iterator[tuple[str, str, Features]]:
                for chunk in watch(video, self.extractor.regions, density=DENSITY):
                    entry.write_table(entries.row(chunk))
                    for frame, found in zip(chunk.keyframes.tolist(), chunk.regions, strict=True):
                        yield known.clip(frame), known.key, stack([found], self.writer.layout)

            self.writer.write_shard(keyframes())


@dataclass
class _Records:
    """What the store holds of one entry."""

    clips: list[Clip]
    chunks: pa.Table

    @classmethod
    def of(cls, known: Known, entry: pa.Table) -> _Records:
        clips, rows = [], []
        for chunk in entry.select(["shot", "frames", "times", "keyframes"]).to_pylist():
            keyframes, times = chunk["keyframes"], dict(zip(chunk["frames"], chunk["times"], strict=True))
            facts = {"source": known.key, "width": known.width, "height": known.height, "video": known.video}
            clips += [Clip(known.clip(n), times=[times[n]], numbers=[n], **facts) for n in keyframes]  # type: ignore[arg-type]
            place = {"clip": known.clip(keyframes[0]), "key": known.key, "shot": chunk["shot"]}
            rows.append(place | {"keyframes": len(keyframes), "start": chunk["times"][0]})
        return cls(clips, pa.Table.from_pylist(rows).append_column("views", entry["views"]))


def _stored(writer: StoreWriter, videos: list[Known]) -> dict[str, _Records]:
    """By key, the videos that the folder holds whole and unaltered."""
    stored = {}
    for known in videos:
        with suppress(Damaged):
            stored[known.key] = _Records.of(known, entries.read(writer.url, known.key))
    missing = set(writer.missing({clip.id: key for key, one in stored.items() for clip in one.clips}))
    return {key: one for key, one in stored.items() if missing.isdisjoint(clip.id for clip in one.clips)}


def _identify(urls: list[str]) -> list[Known | str]:
    task = ray.remote(entries.identify)
    started = [task.remote(url) for url in urls]
    return [ray.get(one) for one in progress.bar(started, desc="Reading", unit="video", delay=2)]


def _watch(writer: StoreWriter, videos: list[Known]) -> dict[str, str]:
    """Why each key that failed did. The longest go first, so that the actors end together."""
    items = [{"id": one.key} | asdict(one) for one in sorted(videos, key=lambda one: -one.duration)]
    idle = int(ray.cluster_resources()["CPU"]) // len(items) if is_private() else 1
    make = partial(_Watcher, writer, min(max(idle, 1), MOST_THREADS))
    return run_on_actors(make, items, 1, unit="video", doing="Indexing")


def _earlier(url: str, replace: bool) -> tuple[Store | None, list[Known]]:
    try:
        store = entries.open_index(url) if files.exists(files.join(url, MANIFEST)) else None
        return store, entries.videos_of(store) if store else []
    except Damaged as error:
        if replace:
            return None, []
        raise UserError(
            f"The list of videos in {url} is lost. Give them all, with --replace: none is watched again. "
            f"{error}"
        ) from None


def _kept(earlier: list[Known], given: dict[str, Known]) -> dict[str, Known]:
    """The indexed videos that were not given, but for those that have only been renamed."""
    keys = {one.key for one in given.values()}
    others = (one for one in earlier if one.video not in given)
    return {one.video: one for one in others if one.key not in keys or files.exists(one.video)}


def _commit(writer: StoreWriter, videos: list[Known], stored: dict[str, _Records]) -> Store:
    parts = [stored[key] for key in dict.fromkeys(one.key for one in videos)]
    clips = [clip for part in parts for clip in part.clips]
    tables = {
        "videos": pa.Table.from_pylist(
            [{"clip": stored[one.key].clips[0].id} | asdict(one) for one in videos]
        ),
        "chunks": pa.concat_tables(part.chunks for part in parts),
    }
    keys = {clip.id: clip.source for clip in clips}
    return writer.finish(clips, [], keys, notes={"index": entries.VERSION}, tables=tables)


def _forget(earlier: Store, keys: set[str], store: Store) -> None:
    """Delete what only the earlier index used."""
    for shard in set(earlier.shard_names) - set(store.shard_names):
        for name in shard.replace(".arrow", ".json"), shard:
            files.remove(files.join(store.url, name))
    for key in keys:
        files.remove(entries.entry_url(store.url, key))


def _layout(model: files.Location | None) -> Layout:
    layout = describe(1) if model is None else Run.open(model).layout
    return changed(layout, frames=1, proposals=REGIONS)


def make_index(
    videos: str | os.PathLike[str],
    out: files.Location,
    model: files.Location | None = None,
    replace: bool = False,
) -> dict[str, Any]:
    """Index a video, a folder and those inside it, or a .txt list. `model` is the run that will search it.

    Videos that were indexed before and are not among these stay, unless `replace` is set.
    """
    listing, out = list_videos(videos, nested=True), files.absolute(out)
    urls = list(dict.fromkeys(listing.videos)) if listing else [files.absolute(videos)]
    ignored = [name for name in (listing.ignored if listing else []) if not _is_in(videos, name, out)]
    with locks.writing(out):
        before, earlier = _earlier(out, replace)
        writer = StoreWriter(out, _layout(model), replace=True)
        with ray_session():
            found = dict(zip(urls, _identify(urls), strict=True))
            given = {url: one for url, one in found.items() if isinstance(one, Known)}
            kept = {} if replace else _kept(earlier, given)
            wanted = sorted((kept | given).values(), key=lambda one: one.video)
            distinct = {one.key: one for one in (*wanted, *(one for one in wanted if one.video in given))}
            stored = _stored(writer, list(distinct.values()))
            new = [one for key, one in distinct.items() if key not in stored]
            failed = _watch(writer, new) if new else {}
        stored |= _stored(writer, [one for one in new if one.key not in failed])
        unreadable = {url: why for url, why in found.items() if isinstance(why, str)}
        unreadable |= {one.video: failed[one.key] for one in wanted if one.key in failed}
        if lost := [one.video for one in new if one.key not in stored and one.key not in failed]:
            raise UserError(f"{out} lacks what was made of {lost[0]}. Give a folder that all nodes share.")
        if not (wanted := [one for one in wanted if one.key in stored]):
            raise UserError(f"No video could be read. {next(iter(unreadable.values()))}")
        store = _commit(writer, wanted, stored)
        files.remove_unfinished(files.subfolder(out, entries.FOLDER))
        if before:
            _forget(before, {one.key for one in earlier} - stored.keys(), store)
    return {
        "index": out,
        "id": store.id,
        "videos": len(wanted),
        "seconds": round(sum(one.duration for one in wanted), 3),
        "keyframes": len(store.clips),
        "watched": len(new) - len(failed),
        "kept": sum(one.video in kept for one in wanted),
        "unreadable": unreadable,
        "ignored": ignored,
    }


def _is_in(folder: files.Location, name: str, out: str) -> bool:
    return f"{files.join(files.absolute(folder), name)}/".startswith(f"{out}/")
