"""HC-STVG (Tang et al., 2021), versions 1 and 2: a sentence about one person for each clip of 20 seconds."""

import hashlib
import posixpath
from collections.abc import Iterator

from vog import documents
from vog.video.datasets.folder import Folder
from vog.video.datasets.tubes import Tube, relative, tube_records
from vog.video.labels.records import Record
from vog.video.labels.tracks import corners, expecting

# Version 2's test boxes are not public, so papers report its validation set, and that is `test` here.
VERSIONS = (
    {"train": ("train_v2.json", "trainv2.json"), "test": ("val_v2.json", "valv2.json")},
    {"train": ("train.json",), "test": ("test.json",)},
)
HELD_OUT = 10  # one training film in this many is `val`


def splits(folder: Folder) -> dict[str, str]:
    for version in VERSIONS:
        if found := {split: url for split, names in version.items() if (url := folder.find(*names))}:
            return found
    return {}


def read(folder: Folder, splits: dict[str, str]) -> Iterator[tuple[str, Record]]:
    return tube_records(tube for split, url in splits.items() for tube in _tubes(folder, split, url))


def _tubes(folder: Folder, split: str, url: str) -> Iterator[Tube]:
    with expecting(url, "HC-STVG"):
        entries = documents.read_json(url).items()
    for name, entry in entries:
        id = posixpath.splitext(name)[0]
        film = id.partition("_")[2] or id  # "55_vfjywN5CN0Y" is clip 55 of that YouTube video
        is_held_out = split == "train" and hashlib.sha256(film.encode()).digest()[0] % HELD_OUT == 0
        clip = {
            "id": id,
            "video": folder.media(name),
            "split": "val" if is_held_out else split,
            "source": film,
        }
        with expecting(where := f"{url}, {name}", "HC-STVG"):
            height, width = (
                entry["img_size"][:2] if "img_size" in entry else (entry["height"], entry["width"])
            )
            first = int(entry["st_frame"]) - 1
            boxes = {n: relative(corners(*box), width, height) for n, box in enumerate(entry["bbox"], first)}
            sentence = entry["English" if "English" in entry else "caption"].strip()
            if first < 0 or not boxes:
                raise ValueError("it needs an st_frame from 1, and a box")
        yield Tube(where, clip, sentence, range(first, first + len(boxes)), boxes)
