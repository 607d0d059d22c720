"""CVAT for video 1.1. Frames count from 0, and boxes are corners in pixels."""

import json
from collections.abc import Iterator
from xml.sax.saxutils import escape, quoteattr

from vog.export.tracks import ATTRIBUTES, Files, Track, label_names
from vog.report.drawing import role_colour
from vog.report.objects import Document
from vog.video.decode import Video

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def write(video: Video, result: Document, tracks: list[Track]) -> Files:
    """CVAT refuses a label and drops an attribute that its task lacks, so the task's labels come too."""
    names = label_names(result, tracks)
    text = {"input_type": "text", "mutable": False, "values": [""], "default_value": ""}
    attributes = [{"name": name} | text for name in ATTRIBUTES]
    labels = [
        {"name": name, "color": role_colour(name), "type": "rectangle", "attributes": attributes}
        for name in names
    ]
    yield "cvat-labels.json", [json.dumps(labels, indent=1)]
    yield "cvat.xml", _lines(len(video), result, names, tracks)


def _lines(frames: int, result: Document, names: list[str], tracks: list[Track]) -> Iterator[str]:
    attributes = "".join(
        f"<attribute><name>{name}</name><mutable>False</mutable><input_type>text</input_type>"
        "<default_value/><values/></attribute>"
        for name in ATTRIBUTES
    )
    yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n<meta><task>\n'
    yield f"<size>{frames}</size><mode>interpolation</mode>"
    yield f"<start_frame>0</start_frame><stop_frame>{frames - 1}</stop_frame>\n<labels>\n"
    for name in names:
        yield f"<label><name>{escape(name)}</name><attributes>{attributes}</attributes></label>\n"
    yield f"</labels>\n<original_size><width>{result['width']}</width><height>{result['height']}</height>"
    yield "</original_size>\n</task></meta>\n"
    for number, track in enumerate(tracks):
        yield f'<track id="{number}" label={quoteattr(track.label)} source="auto">\n'
        own = "".join(
            f'<attribute name="{key}">{escape(text)}</attribute>' for key, text in track.attributes.items()
        )
        for frame, box in track.boxes.items():
            corners = " ".join(f'{key}="{at}"' for key, at in zip(_CORNERS, box, strict=True))
            # A track lasts until a box says that it is outside.
            ends = frame + 1 not in track.boxes and frame + 1 < frames
            for outside in range(1 + ends):
                flags = f'keyframe="1" outside="{outside}" occluded="0" z_order="0"'
                yield f'<box frame="{frame + outside}" {flags} {corners}>{own}</box>\n'
        yield "</track>\n"
    yield "</annotations>\n"
