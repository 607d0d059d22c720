"""COCO's detection format: an image for each sampled frame, and a category for each role."""

import io
import json
from typing import Any

from vog.export.tracks import Files, Track, corner_and_size, label_names
from vog.report.objects import Document
from vog.video.decode import Video


def write_document(video: Video, result: Document, tracks: list[Track]) -> Files:
    yield "coco.json", [json.dumps(_document(result, tracks))]


def write(video: Video, result: Document, tracks: list[Track]) -> Files:
    """The images, and the document again where Datumaro looks for it."""
    frames = [frame["frame"] for frame in result["frames"]]
    for frame, picture in zip(frames, video.read(frames), strict=True):
        jpeg = io.BytesIO()
        picture.save(jpeg, "JPEG", quality=92)
        yield f"images/{_image_name(frame)}", [jpeg.getvalue()]
    yield "annotations/instances_default.json", [json.dumps(_document(result, tracks))]


def _image_name(frame: int) -> str:
    """As CVAT names a video's frames, so that it can match them."""
    return f"frame_{frame:06d}.jpg"


def _document(result: Document, tracks: list[Track]) -> dict[str, Any]:
    names, sampled = label_names(result, tracks), {frame["frame"] for frame in result["frames"]}
    annotations: list[dict[str, Any]] = []
    for number, track in enumerate(tracks, 1):
        verb = "" if track.query is None else result["queries"][track.query]["verb"]
        for frame in filter(sampled.__contains__, track.boxes):
            box = corner_and_size(track.boxes[frame])
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": frame + 1,
                    "category_id": names.index(track.label) + 1,
                    "bbox": box,
                    "area": round(box[2] * box[3], 2),
                    "segmentation": [],
                    "iscrowd": 0,
                    "score": track.score,
                    "attributes": {"track_id": number, "query": track.query, "verb": verb} | track.attributes,
                }
            )
    size = {"width": result["width"], "height": result["height"]}
    return {
        "info": {"description": f"vog ground ({result['method']})", "video": result["video"]},
        "licenses": [],
        "images": [
            {"id": frame["frame"] + 1, "file_name": _image_name(frame["frame"]), **size, **frame}
            for frame in result["frames"]
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(names, 1)],
        "annotations": annotations,
    }
