"""Measure zero-shot grounding on split 1 of J-HMDB. See docs/ground.md.

python examples/jhmdb_zero_shot.py JHMDB_FOLDER STORE
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from vog.data.boxes import iou
from vog.data.gather import gather
from vog.data.store import Store
from vog.ground.grounder import VideoGrounder
from vog.ground.zero_shot import ZeroShot
from vog.video.sources import open_video

# Taken to be in a clip if its sentence names them, and absent if its action could not involve them.
OBJECTS = {
    "ball": "catch golf kick_ball shoot_ball swing_baseball throw run jump",
    "bow": "shoot_bow",
    "gun": "shoot_gun run walk stand",
    "bat": "swing_baseball throw catch",
    "stairs": "climb_stairs jump run walk",
    "bottle": "pour pick sit stand",
    "chair": "sit stand brush_hair clap pour push pick wave",
}
NEVER_THERE = ["dog", "horse", "elephant", "guitar", "umbrella", "laptop", "pizza", "bicycle", "boat", "kite"]
THRESHOLDS = [0.05, 0.1, 0.15, 0.2, 0.3]


def join(folder: Path, clips: list[dict], path: str) -> None:
    """The clips' middle frames, from left to right."""
    halves = [next(open_video(str(folder / clip["video"])).read([clip["n_frames"] // 2])) for clip in clips]
    Image.fromarray(np.hstack([np.array(half) for half in halves])).save(path)


def side_by_side(grounder: VideoGrounder, folder: Path, clips: list[dict], pairs: int = 100) -> None:
    draw, right_side, right_box = random.Random(0), [], []
    for number, target in enumerate(draw.sample(clips, pairs)):
        other, side = draw.choice([clip for clip in clips if clip["action"] != target["action"]]), number % 2
        with tempfile.NamedTemporaryFile(suffix=".png") as file:
            join(folder, [other, target] if side else [target, other], file.name)
            subject = grounder(file.name, target["sentence"])["queries"][0]["roles"][0]
        box = np.array(subject["boxes"][0]["box"] if subject["found"] else [np.nan] * 4) - [320 * side, 0] * 2
        right_side.append(0 < box[::2].mean() < 320)
        right_box.append(iou(box, np.array(target["boxes"][target["n_frames"] // 2])) >= 0.5)
    print(f"{pairs} pairs: {np.mean(right_side):.0%} on the right side, {np.mean(right_box):.0%} at IoU 0.5")


def error_rates(scorer: ZeroShot, store: Store, clips: list[dict]) -> None:
    visual = gather(store, np.array([[store.clip_ids.index(clip["id"]) for clip in clips]]))
    peaks: dict[str, list[float]] = {"actor": [], "named": [], "absent": []}
    for noun in ["man", *OBJECTS, *NEVER_THERE]:
        scores = scorer.detect(visual["features"][0], noun) * visual["valid"][0]
        for clip, peak in zip(clips, scores.max(axis=(1, 2)), strict=True):
            if noun in clip["sentence"].split():
                peaks["actor" if noun == "man" else "named"].append(peak)
            elif noun != "man" and clip["action"] not in OBJECTS.get(noun, "").split():
                peaks["absent"].append(peak)
    for kind, values in peaks.items():
        print(f"  {kind} ({len(values)})", *(f"{np.mean(np.array(values) > t):.1%}" for t in THRESHOLDS))


if __name__ == "__main__":
    folder, store, grounder = Path(sys.argv[1]), Store(sys.argv[2]), VideoGrounder(frames=1)
    everything = [json.loads(line) for line in (folder / "annotations.jsonl").read_text().splitlines()]
    splits = {name: [clip for clip in everything if clip["splits"][0] == name] for name in ("train", "test")}
    for name, clips in splits.items():
        print(f"{name}: found at thresholds", *THRESHOLDS)
        error_rates(grounder.scorer, store, clips)
    side_by_side(grounder, folder, splits["test"])
