"""A Label Studio task with predictions. Frames count from 1 at a fixed rate, and boxes are in percent."""

import json
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import numpy as np

from vog import files
from vog.export.tracks import Files, Track, corner_and_size, label_names
from vog.report.drawing import role_colour
from vog.report.objects import Document
from vog.video.decode import Video
from vog.video.labels.label_studio import SIDES

_INTERFACE = """<View>
  <Header value="$sentence"/>
  <Labels name="role" toName="video">
{labels}  </Labels>
  <Video name="video" value="$video" frameRate="$fps"/>
  <VideoRectangle name="box" toName="video"/>
</View>
"""


def write(video: Video, result: Document, tracks: list[Track]) -> Files:
    """A task's `data` comes back from Label Studio as it went in, so the attributes travel there."""
    labels = (
        f'    <Label value={quoteattr(name)} background="{role_colour(name)}"/>\n'
        for name in label_names(result, tracks)
    )
    yield "label-studio.xml", [_INTERFACE.format(labels="".join(labels))]

    rate = max(1.0, round(video.rate, 6))  # it takes a lower one for seconds a frame
    # The video's frame at each of Label Studio's. They differ where the video's rate varies.
    on_screen = video.frame_at((np.arange(max(1, round(video.duration * rate))) + 0.5) / rate)
    regions = [
        {
            "id": f"track{number}",
            "from_name": "box",
            "to_name": "video",
            "type": "videorectangle",
            "score": track.score,
            "meta": {"text": track.attributes["phrase"].splitlines()},
            "value": {
                "labels": [track.label],
                "framesCount": len(on_screen),
                "duration": video.duration,
                "sequence": sequence,
            },
        }
        for number, track in enumerate(tracks, 1)
        if (sequence := _sequence(track, on_screen, rate, result))
    ]
    data = {
        "video": _served(result["video"] or ""),
        "source": result["video"],
        "sentence": "\n".join(dict.fromkeys(query["sentence"] for query in result["queries"])),
        "fps": rate,
        "attributes": {f"track{number}": track.attributes for number, track in enumerate(tracks, 1)},
    }
    task = {"data": data, "predictions": [{"model_version": "vog", "result": regions}]}
    yield "label-studio.json", [json.dumps([task])]


def _sequence(track: Track, on_screen: np.ndarray, rate: float, result: Document) -> list[dict[str, Any]]:
    """A keyframe that is not `enabled` is still shown, and is the last before a gap."""
    first, last = np.searchsorted(on_screen, [min(track.boxes), max(track.boxes) + 1]).tolist()
    boxes = [track.boxes.get(frame) for frame in on_screen[first:last].tolist()]
    whole = [result["width"], result["height"]] * 2
    return [
        {"frame": frame, "time": frame / rate, "enabled": following is not None, "rotation": 0}
        | {key: 100 * at / side for key, at, side in zip(SIDES, corner_and_size(box), whole, strict=True)}
        for frame, (box, following) in enumerate(zip(boxes, [*boxes[1:], None], strict=False), first + 1)
        if box
    ]


def _served(url: str) -> str:
    """Label Studio serves a local file from a folder just under its document root."""
    if not url or not files.is_local(url):
        return url
    return "/data/local-files/?d=" + quote("/".join(PurePosixPath(url).parts[-2:]), errors="surrogateescape")
