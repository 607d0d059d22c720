"""Chosen frames of a video, each with the motion around it."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from vog.perception.flow import grey_size, steps, windows
from vog.perception.motion import SECONDS, Motion
from vog.video.decode import Video


def frames_near(video: Video, frames: Sequence[int], clip: range) -> list[int]:
    """Those of the clip that the motion around `frames` is measured on."""
    times = video.times[list(frames)]
    lows, highs = (
        video.times.searchsorted(times - SECONDS),
        video.times.searchsorted(times + SECONDS, "right"),
    )
    near = {number for low, high in zip(lows, highs, strict=True) for number in range(low, high)}
    return sorted({number for number in near if number in clip}.union(frames))


def read_moving(
    video: Video, frames: Sequence[int], near: Sequence[int]
) -> tuple[list[Image.Image], list[Motion | None]]:
    """`near` is from `frames_near`, or is empty if no motion is wanted."""
    if len(near) < 2:
        return list(video.read(frames)), []
    pictures = {}

    def greys() -> Iterator[tuple[float, np.ndarray]]:
        for frame in video.at(near):
            if frame.number in frames:
                pictures[frame.number] = frame.image()
            yield frame.time, frame.grey(grey_size(video.width, video.height))

    seen = zip(near, windows(steps(greys()), SECONDS, lambda step: step.time), strict=True)
    motions = {number: Motion.around(*window) for number, window in seen if number in frames}
    return [pictures[frame] for frame in frames], [motions[frame] for frame in frames]
