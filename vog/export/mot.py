"""MOTChallenge's ground truth, as CVAT and Datumaro have it. Frames, tracks and classes count from 1."""

import json

from vog.export.tracks import Files, Track, corner_and_size
from vog.report.objects import Document
from vog.video.decode import Video
from vog.video.labels.mot import ATTRIBUTES_FILE


def write(video: Video, result: Document, tracks: list[Track]) -> Files:
    """A row has no room for words, and tools renumber tracks. So each phrase is a class of its own."""
    classes: dict[str, dict[str, str]] = {}
    rows = []
    for number, track in enumerate(tracks, 1):
        name = f"{track.label} {track.attributes['phrase'].splitlines()[0]}".strip()
        while classes.setdefault(name, track.attributes) != track.attributes:
            name += "'"
        place = list(classes).index(name) + 1
        # The two ones say "do not ignore" and "wholly visible".
        rows += [
            (frame + 1, number, *corner_and_size(box), 1, place, 1) for frame, box in track.boxes.items()
        ]
    sequence = {
        "name": "mot",
        "imDir": "img1",
        "frameRate": max(1, round(video.rate)),
        "seqLength": len(video),
        "imWidth": result["width"],
        "imHeight": result["height"],
        "imExt": ".jpg",
    }
    yield "mot/seqinfo.ini", ["[Sequence]\n", *(f"{key}={value}\n" for key, value in sequence.items())]
    yield f"mot/{ATTRIBUTES_FILE}", [json.dumps(classes, indent=1)]
    yield "mot/gt/labels.txt", (f"{name}\n" for name in classes)
    yield "mot/gt/gt.txt", (",".join(map(str, row)) + "\n" for row in sorted(rows))
