"""VidSTG (Zhang et al., 2020): statements and questions, whose boxes are VidOR's (Shang et al., 2019)."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from vog import documents
from vog.data.schema import SPLITS
from vog.video.datasets.folder import Folder
from vog.video.datasets.tubes import Tube, relative, tube_records
from vog.video.labels.records import Record
from vog.video.labels.tracks import expecting

TRAINING_RATE = 5  # boxes a second. All would be over 20 million, and training samples only a few frames
_CORNERS = ("xmin", "ymin", "xmax", "ymax")

Tracks = dict[int, dict[int, list[float]]]  # by object and frame


def splits(folder: Folder) -> dict[str, str]:
    return {split: url for split in SPLITS if (url := folder.find(f"{split}_annotations.json"))}


def read(folder: Folder, splits: dict[str, str]) -> Iterator[tuple[str, Record]]:
    return tube_records(tube for split, url in splits.items() for tube in _tubes(folder, split, url))


def _tubes(folder: Folder, split: str, url: str) -> Iterator[Tube]:
    by_video = defaultdict[str, list[tuple[str, Any]]](list)
    with expecting(url, "VidSTG"):
        listed = list(documents.read_json(url))
    for number, entry in enumerate(listed, 1):
        with expecting(where := f"{url}, entry {number}", "VidSTG"):
            by_video[str(entry["vid"])].append((where, entry))
    for id, entries in by_video.items():
        path, tracks = _vidor(folder.need(f"{id}.json", "Unpack VidOR's annotations there too."))
        for where, entry in entries:
            with expecting(where, "VidSTG"):
                # The segment holds its last frame, and the span does not.
                part = range(entry["used_segment"]["begin_fid"], entry["used_segment"]["end_fid"] + 1)
                frames = range(entry["temporal_gt"]["begin_fid"], entry["temporal_gt"]["end_fid"])
                step = max(1, round(entry["fps"] / TRAINING_RATE)) if split == "train" else 1
                name = f"{id}_{part[0]}_{part[-1]}"
                clip = {"id": name, "video": folder.media(path), "split": split, "source": id}
                for query in entry["captions"] + entry["questions"]:
                    track = tracks[query["target_id"]]
                    boxes = {n: track[n] for n in (*frames[::step], frames[-1]) if n in track}
                    yield Tube(where, clip, query["description"].strip(), frames, boxes, part)


def _vidor(url: str) -> tuple[str, Tracks]:
    document, tracks = documents.read_json(url), defaultdict[int, dict[int, list[float]]](dict)
    with expecting(url, "VidOR"):
        for frame, boxes in enumerate(document["trajectories"]):
            for box in boxes:
                corners = [box["bbox"][key] for key in _CORNERS]
                tracks[box["tid"]][frame] = relative(corners, document["width"], document["height"])
        return str(document["video_path"]), dict(tracks)
