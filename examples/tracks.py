"""The figures of tracks in docs/shipped.md, through `VideoGrounder` at its defaults. It needs motmetrics.

python examples/tracks.py FOLDER

FOLDER's annotations.jsonl has a line for each video: `video`, `sentence`, and `tracks`, each {frame: box}.
They are those of the sentence's first thing. One track is scored by IoU, and several by IDF1.
"""

import json
import sys
from pathlib import Path

import motmetrics
import numpy as np

from vog import VideoGrounder
from vog.data.boxes import iou


def mean_iou(truth: dict, found: dict) -> float:
    """A frame without a box counts as 0."""
    return float(sum(iou(truth[frame], found[frame]) for frame in truth.keys() & found.keys()) / len(truth))


def idf1(truths: list[dict], found: list[dict]) -> float:
    tally = motmetrics.MOTAccumulator()
    for frame in sorted({frame for track in truths + found for frame in track}):
        real, ours = ([n for n, track in enumerate(own) if frame in track] for own in (truths, found))
        overlaps = np.array([[iou(truths[a][frame], found[b][frame]) for b in ours] for a in real])
        tally.update(real, ours, np.where(overlaps >= 0.5, 1 - overlaps, np.nan), frame)
    return motmetrics.metrics.create().compute(tally, metrics=["idf1"])["idf1"].iloc[0]


def report(grounder: VideoGrounder, folder: Path) -> None:
    singles = []
    for line in map(json.loads, (folder / "annotations.jsonl").read_text().splitlines()):
        result = grounder(folder / line["video"], line["sentence"])
        truths = [{int(frame): np.array(box) for frame, box in one.items()} for one in line["tracks"]]
        found = [
            {box["frame"]: np.array(box["box"]) for box in result.tracks[track]["boxes"]}
            for track in result.things[0]["tracks"]
        ]
        if len(truths) == 1:
            singles.append(mean_iou(truths[0], found[0]))
        name, figure = ("IoU", singles[-1]) if len(truths) == 1 else ("IDF1", idf1(truths, found))
        print(f"{line['video']}: {name} {100 * figure:.1f}, score {result.queries[0]['score']:.2f}")
    print(f"mean IoU of {len(singles)} videos: {100 * np.mean(singles):.1f}")


if __name__ == "__main__":
    report(VideoGrounder(), Path(sys.argv[1]))
