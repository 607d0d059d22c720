"""CVAT 1.1, for video or for images. Shapes other than boxes are left out."""

from collections.abc import Iterator

from vog.errors import UserError
from vog.video.labels.markup import read_xml
from vog.video.labels.tracks import Labelled, expecting, frame_in, upright


def read(url: str, text: str) -> Iterator[Labelled]:
    root = read_xml(url, text)
    if root.tag != "annotations":
        raise UserError(
            f"{url} is not CVAT's XML, which starts with <annotations>. Export as CVAT for video."
        )
    if len({holder.get("task_id") for holder in root} - {None}) > 1:
        raise UserError(f"{url} holds several of CVAT's tasks. Export each task by itself.")
    for holder in root:
        for box in holder.findall("box"):
            with expecting(where := f"{url}, line {box.get('line')}", "CVAT"):
                attributes = {one.attrib["name"]: one.text for one in box.findall("attribute")}
                if box.get("outside") == "1" or str(attributes.get("outside")).lower() == "true":
                    continue
                if holder.tag == "track":
                    id, label, frame = holder.attrib["id"], holder.attrib["label"], box.attrib["frame"]
                else:
                    id, label = attributes.get("track_id") or "", box.attrib["label"]
                    frame = str(frame_in(holder.get("name", "")) or holder.attrib["id"])
                x1, y1, x2, y2 = (float(box.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
                turned = upright(
                    [x1, y1, x2, y2], float(box.get("rotation", 0)), ((x1 + x2) / 2, (y1 + y2) / 2)
                )
            yield Labelled(where, id, label, attributes, [(where, {"frame": frame, "box": turned})])
