"""Label Studio's JSON: tasks whose regions are keyframes in percent, at the rate of its own clock."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from vog.video.labels.tracks import Labelled, corners, expecting, upright

SIDES = ("x", "y", "width", "height")
DEFAULT_RATE, MAX_FRAMES = 24, 1_000_000


def read(url: str, tasks: list[Any], aspect_of: Callable[[str | None], float]) -> Iterator[Labelled]:
    """A task's last annotation, or else its prediction. `aspect_of` opens a video, for a turned box."""
    for number, task in enumerate(tasks, 1):
        with expecting(f"{url}, task {number}", "Label Studio"):
            data, answers = task.get("data", {}), task.get("annotations") or task.get("predictions") or []
            kept = [answer for answer in answers if not answer.get("was_cancelled")]
            results = kept[-1]["result"] if kept else []
            labels = {one.get("id"): one["value"]["labels"] for one in results if one["value"].get("labels")}
            own, video = data.get("attributes", {}), data.get("source") or data.get("video")
            shared = {key: one[key] for one in own.values() for key in ("start", "end")}
            shared |= {"video": video, "sentence": data.get("sentence")}
        for region in (one for one in results if one.get("type") == "videorectangle"):
            with expecting(where := f"{url}, task {number}, region {region.get('id')}", "Label Studio"):
                id, value = region.get("id"), region["value"]
                is_turned = any(float(keyframe.get("rotation") or 0) for keyframe in value["sequence"])
                aspect = aspect_of(video) if is_turned else 1
                boxes = [(where, box) for box in _boxes(value, data.get("fps"), aspect)]
                label = str(labels.get(id, [""])[0])
                yield Labelled(where, str(id), label, shared | own.get(id, {}), boxes, "0-100")


def _boxes(value: dict[str, Any], rate: Any, aspect: float) -> Iterator[dict[str, Any]]:
    """A keyframe that is `enabled` slides to the next, or lasts to the video's end."""
    numbered = (
        one | {"frame": int(one["frame"]), "time": float(one.get("time") or 0)} for one in value["sequence"]
    )
    sequence = sorted(numbered, key=lambda keyframe: keyframe["frame"])
    timed = (keyframe["frame"] / keyframe["time"] for keyframe in sequence[::-1] if keyframe.get("time"))
    rate = float(next(timed, rate or DEFAULT_RATE))
    for keyframe, following in zip_longest(sequence, sequence[1:]):
        first, stop = (
            keyframe["frame"],
            following["frame"] if following else int(value.get("framesCount", 0)) + 1,
        )
        stop = max(stop, first + 1) if keyframe.get("enabled", True) else first + 1
        if not 1 <= first < stop <= MAX_FRAMES:
            raise ValueError(f"frames must be from 1 to {MAX_FRAMES:,}")
        here, there = (
            np.array([*(one[side] for side in SIDES), one.get("rotation", 0)], float)
            for one in (keyframe, following or keyframe)
        )
        for frame in range(first, stop):
            x, y, width, height, degrees = (here + (there - here) * (frame - first) / (stop - first)).tolist()
            x1, y1, x2, y2 = upright(corners(x * aspect, y, width * aspect, height), degrees, (x * aspect, y))
            time = min((frame - 0.5) / rate, float(value.get("duration") or np.inf))
            yield {"time": time, "box": [x1 / aspect, y1, x2 / aspect, y2]}
