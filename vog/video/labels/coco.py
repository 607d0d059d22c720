"""COCO's detection format, whose images are frames of one video."""

from collections.abc import Iterator
from typing import Any

from vog.video.labels.tracks import Labelled, corners, expecting, frame_in


def read(url: str, document: dict[str, Any]) -> Iterator[Labelled]:
    with expecting(url, "COCO"):
        images = {image["id"]: image for image in document["images"]}
        names = {category["id"]: str(category["name"]) for category in document["categories"]}
        video, annotations = (document.get("info") or {}).get("video"), list(document["annotations"])
    for number, annotation in enumerate(annotations, 1):
        with expecting(where := f"{url}, annotation {number}", "COCO"):
            if float(annotation.get("iscrowd") or 0):
                continue
            image, attributes = (
                images[annotation["image_id"]],
                {"video": video, **annotation.get("attributes", {})},
            )
            frame = image.get("frame", frame_in(image["file_name"]))
            if frame is None and len(images) > 1:
                raise ValueError('its image has no "frame", and no name such as frame_000012.jpg (from 0)')
            box = {"frame": frame or 0, "box": corners(*map(float, annotation["bbox"]))}
            id, label = str(attributes.get("track_id", "")), names[annotation["category_id"]]
        yield Labelled(where, id, label, attributes, [(where, box)])
