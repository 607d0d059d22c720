"""`vog data from-asrl`: check the whole release, then copy its features to a store through Ray Data."""

import hashlib
import json
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vog import files, locks, progress
from vog.asrl import features
from vog.asrl.features import SETTINGS, FeatureReader, Source, feature_files, open_boxes, read_array
from vog.asrl.published import EXTRACTOR
from vog.asrl.release import ANNOTATION_FILES, DICTIONARY, FRAMES, Annotations, read_annotations
from vog.data.earlier import some
from vog.data.records import check_records
from vog.data.schema import Features, Layout
from vog.data.shards import record_type
from vog.data.store import Store
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.runtime import ray_session

SHARD_BYTES = 128 * 2**20  # also the most that an interruption costs a worker
LARGE_GAP_SECONDS = 2
_NPY_HEADER_BYTES = 128


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _listing(root: str, folders: set[str]) -> dict[str, tuple[int, Any]]:
    """The size and version of each file, by its path in the release."""
    found = {}
    for folder in folders:
        url = files.join(root, folder)
        fs, path = files.filesystem(url)
        with files.explained(url):
            for entry in fs.ls(path, detail=True) if fs.exists(path) else []:
                name = f"{folder}/{entry['name'].rpartition('/')[2]}"
                found[name] = entry["size"], entry.get("ETag") or entry.get("mtime")
    return found


def _layout(box_url: str, proposals: int, clip_count: int, example: Source) -> Layout:
    with open_boxes(box_url) as (rows, counts):
        expected = (clip_count, FRAMES * proposals, 7)
        if rows.shape != expected or counts.shape != (clip_count,):
            raise UserError(
                f"{box_url} holds {rows.shape} proposals and {counts.shape} counts, but the clips of "
                f"{DICTIONARY} need {expected}. Rows are matched by position: download both again."
            )
    widths = [read_array(url, axes).shape[-1] for url, axes in zip(example.urls, features.AXES, strict=True)]
    return Layout(EXTRACTOR, FRAMES, proposals, widths[0], widths[1] + widths[2])


def _short_videos(found: Annotations, sources: list[Source], sizes: dict[str, int]) -> dict[str, float]:
    """The seconds by which appearance features fall well short of their video, judged by file size."""
    row_bytes = read_array(sources[0].urls[1], axes=2)[:1].nbytes or 1
    gaps = {}
    for source in sources:
        rows = (sizes[source.clip] - _NPY_HEADER_BYTES) / row_bytes
        gap = found.durations[found.clips[source.clip].source] - rows / features.SEGMENT_ROWS_PER_SECOND
        if gap > LARGE_GAP_SECONDS:
            gaps[source.urls[1]] = gap
    return gaps


def _copy(writer: StoreWriter, box_url: str, sources: list[Source], keys: list[str]) -> list[str]:
    """Write one shard, without the clips that cannot be read. Returns why they cannot."""
    reader, faults = FeatureReader(box_url, writer.layout), []

    def items() -> Iterator[tuple[str, str, Features]]:
        with open_boxes(box_url) as (rows, counts):
            for source, key in zip(sources, keys, strict=True):
                used = rows[source.box_row][: int(counts[source.box_row])]
                try:
                    yield source.clip, key, reader.read(source, used)
                except files.StorageError:
                    raise
                except UserError as error:
                    faults.append(str(error))

    writer.write_shard(items())
    return faults


def _copy_all(writer: StoreWriter, box_url: str, sources: list[Source], keys: dict[str, str]) -> None:
    clip_bytes = record_type(writer.layout).itemsize
    needed = clip_bytes * len(sources)
    _say(
        f"{len(sources):,} of {len(keys):,} clips to copy, which need {needed / 1e9:.3g} GB in {writer.url}."
    )
    if files.is_local(writer.url) and (free := shutil.disk_usage(writer.url).free) < needed:
        raise UserError(f"{writer.url} has only {free / 1e9:.2f} GB free. Make room, or choose another disk.")
    if not sources:
        return
    size = max(1, SHARD_BYTES // clip_bytes)
    shards = [sources[start : start + size] for start in range(0, len(sources), size)]
    jobs = [{"sources": shard, "keys": [keys[source.clip] for source in shard]} for shard in shards]

    def copy(row: dict[str, bytes]) -> dict[str, Any]:
        job = json.loads(row["job"])
        faults = _copy(writer, box_url, [Source(**source) for source in job["sources"]], job["keys"])
        return {"clips": len(job["keys"]), "faults": json.dumps(faults)}

    faults = set()
    with ray_session(), progress.bar(desc="Copying", unit="clip", total=len(sources)) as bar:
        import ray.data

        rows = [{"job": json.dumps(job, default=vars)} for job in jobs]
        for row in ray.data.from_items(rows, override_num_blocks=len(rows)).map(copy).iter_rows():
            bar.update(row["clips"])
            faults.update(json.loads(row["faults"]))
    if faults:
        raise UserError(
            "\n".join(sorted(faults))
            + "\nThe store is not finished. Replace these files, or delete them and "
            "add --skip-missing. The next run copies only what is left."
        )


def _complete(
    root: str, paths: dict[str, list[str]], listing: dict[str, tuple[int, Any]], skip_missing: bool
) -> dict[str, list[str]]:
    """The clips that have all of their files. Every absent, empty, cut or non-data file is named at once."""
    axes = {name: n for names in paths.values() for name, n in zip(names, features.AXES, strict=True)}
    gaps, present = sorted(axes.keys() - listing.keys()), sorted(axes.keys() & listing.keys())

    def fault(name: str) -> str | None:
        return features.header_fault(files.join(root, name), listing[name][0], axes[name])

    with ThreadPoolExecutor(32) as pool:
        checked = progress.bar(
            pool.map(fault, present), desc="Checking", unit="file", total=len(present), delay=2
        )
        lines = list(filter(None, checked))
    complete = {clip: names for clip, names in paths.items() if all(name in listing for name in names)}
    if refused := bool(lines):
        lines.append(f"Replace these {len(lines):,} files, or delete them and add --skip-missing.")
    if gaps:
        advice = "Download them, or add --skip-missing." if complete else "Download them."
        lost = len(paths) - len(complete)
        refused = refused or not (complete and skip_missing)
        lines += [*gaps, f"{root} lacks these {len(gaps):,} files, which {lost:,} clips need. "]
        lines[-1] += "They are skipped." if complete and skip_missing else advice
    if refused:
        raise UserError("\n".join(lines))
    if lines:
        _say("\n".join(lines))
    return complete


def from_asrl(
    release: files.Location,
    out: files.Location,
    proposals: str = "gt5",
    skip_missing: bool = False,
    annotate: Callable[[str], Annotations] = read_annotations,
    replace: bool = False,
) -> Store:
    """Import the release as it unpacks. Clips that an earlier call copied are not read again."""
    if proposals not in SETTINGS:
        raise UserError(f"There are no {proposals!r} proposals. Choose {' or '.join(SETTINGS)}.")
    root, setting = files.absolute(release), SETTINGS[proposals]
    required = [*ANNOTATION_FILES, setting.box_file]
    folders = {name.rpartition("/")[0] for name in required} | {setting.folder, features.SEGMENT_FOLDER}
    listing = _listing(root, folders)
    if absent := [name for name in required if name not in listing]:
        raise UserError(
            f"{root} lacks {', '.join(absent)}. Give the folder that holds anet/, anet_cap_ent_files/ and "
            "anet_srl_files/, after a complete download."
        )
    found = annotate(root)
    check_records(list(found.clips.values()), found.queries, FRAMES)

    # A file is opened only if the listing has it, so no id can lead outside the release.
    paths = {clip.id: feature_files(clip.id, clip.source, setting) for clip in found.clips.values()}
    paths = _complete(root, paths, listing, skip_missing)
    lost = len(found.clips) - len(paths)

    sources, keys = [], {}
    for clip in sorted(paths, key=found.box_rows.__getitem__):
        urls = [files.join(root, name) for name in paths[clip]]
        sources.append(source := Source(clip, found.box_rows[clip], found.clips[clip].times, urls))
        versions = [listing[name] for name in (setting.box_file, *paths[clip])]
        keys[clip] = hashlib.sha256(repr((source.box_row, source.times, versions)).encode()).hexdigest()[:16]
    box_url = files.join(root, setting.box_file)
    layout = _layout(box_url, setting.proposals, found.box_row_count, sources[0])

    short = _short_videos(found, sources, {clip: listing[names[1]][0] for clip, names in paths.items()})
    for url, gap in short.items():
        _say(f"{url} ends {gap:.0f} s before its video. Later frames take its last row.")
    found.adjusted[f"videos over {LARGE_GAP_SECONDS} s longer than their features"] = len(short)

    queries = found.grouped_queries(set(paths))
    skipped = Counter(
        {"clips without features": lost, "queries of those clips": len(found.queries) - len(queries)}
    )
    skipped.update(found.notes.get("skipped", {}))
    notes = found.notes | {"skipped": dict(+skipped), "adjusted": dict(+found.adjusted)}
    clips = [found.clips[clip] for clip in paths]
    for one in clips:
        one.pictures = f"ActivityNet {one.id}"  # the same under GT5 and P100
    with locks.writing(out):
        writer = StoreWriter(out, layout, replace)
        if (kept := writer.kept(clips, queries).clips) and found.candidates:
            # The released groups follow from the set of clips, so two sets cannot be joined.
            raise UserError(
                f"{writer.url} holds clips that this import lacks: {some([clip.id for clip in kept])}. "
                "Choose a new folder, or add --replace to drop them."
            )
        missing = set(writer.missing(keys))
        _copy_all(writer, box_url, [source for source in sources if source.clip in missing], keys)
        return writer.finish(clips, queries, keys, found.vocabulary, notes)
