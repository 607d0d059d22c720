"""Flickr30k Entities (Plummer et al., 2015): five sentences for each photo, with boxes for their phrases."""

import re
from collections import defaultdict
from collections.abc import Iterator

from vog import documents, progress
from vog.data.schema import SPLITS
from vog.errors import UserError
from vog.video.datasets.folder import Folder
from vog.video.datasets.tubes import has_area, relative
from vog.video.labels.markup import read_xml
from vog.video.labels.records import Record
from vog.video.labels.tracks import expecting

_PHRASE = re.compile(r"\[/EN#(\d+)\S* ([^\]]*)\]")  # [/EN#18/people A child]
_ADVICE = "Unpack Flickr30k Entities' annotations.zip there."


def splits(folder: Folder) -> dict[str, str]:
    return {split: url for split in SPLITS if (url := folder.find(f"{split}.txt"))}


def read(folder: Folder, splits: dict[str, str]) -> Iterator[tuple[str, Record]]:
    photos = [(split, id) for split, url in splits.items() for id in documents.read_text(url).split()]
    for split, id in progress.bar(photos, desc="Importing", unit="photo", delay=2):
        url, entities = folder.need(f"{id}.txt", _ADVICE), _entities(folder.need(f"{id}.xml", _ADVICE))
        clip = {"id": id, "video": folder.media(f"{id}.jpg"), "split": split, "box_format": "0-1"}
        for number, line in enumerate(documents.read_text(url).splitlines(), 1):
            sentence, *parts = _PHRASE.split(" ".join(line.split()))
            boxes = []
            for entity, phrase, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
                words = len(sentence), len(sentence) + len(phrase)
                boxes += [{"span": words, "box": box} for box in entities[entity]]
                sentence += phrase + after
            if "/EN#" in sentence:
                raise UserError(f"{url}, line {number} has a phrase that is not as [/EN#1/people A man].")
            if sentence:
                yield f"{url}, line {number}", clip | {"sentence": sentence, "boxes": boxes}


def _entities(url: str) -> dict[str | None, list[list[float]]]:
    """The boxes of each. As in PASCAL VOC, a box gives its first and last pixels, counted from 1."""
    root, boxes = read_xml(url, documents.read_text(url)), defaultdict(list)
    for one in root.iterfind("object[bndbox]"):
        with expecting(f"{url}, line {one.get('line')}", "Flickr30k Entities"):
            size = (float(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
            x1, y1, x2, y2 = (
                float(one.findtext(f"bndbox/{at}", "")) for at in ("xmin", "ymin", "xmax", "ymax")
            )
            box = relative([x1 - 1, y1 - 1, x2, y2], *size)
        for name in one.iterfind("name") if has_area(box) else ():
            boxes[name.text].append(box)
    return boxes
