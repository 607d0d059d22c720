"""Choose each annotated clip's frames, and move its boxes onto them."""

from dataclasses import dataclass

import numpy as np

from vog.data.schema import Clip
from vog.video.annotations import AnnotatedClip, Box
from vog.video.decode import BadVideo, Video
from vog.video.sources import open_video


@dataclass
class SampledClip:
    clip: Clip
    key: str
    frames: list[int]  # frame numbers in the video
    boxes: list[list[tuple[Box, int]]]  # by sentence: the boxes kept, each with its sampled frame
    outside: int  # boxes outside the clip's time or picture


def sample_clips(clips: list[AnnotatedClip], frames: int) -> dict[str, SampledClip | str]:
    """Each clip of one video by its id, or why it cannot be read."""
    try:
        video = open_video(clips[0].video)
    except BadVideo as error:
        return {clip.id: str(error) for clip in clips}
    sampled: dict[str, SampledClip | str] = {}
    for clip in clips:
        try:
            sampled[clip.id] = _sample(video, clip, frames)
        except BadVideo as error:
            sampled[clip.id] = str(error)
    return sampled


def _sample(video: Video, annotated: AnnotatedClip, count: int) -> SampledClip:
    start, end = video.span(annotated.start, annotated.end)
    frames = video.sample(start, end, count)
    clip = Clip(annotated.id, annotated.source, video.width, video.height, video=video.url)
    clip.times = video.times[frames].tolist()
    placed, outside = [], 0
    for sentence in annotated.sentences:
        inside = [(box, at) for box in sentence.boxes if (at := _time(video, box, start, end)) is not None]
        outside += len(sentence.boxes) - len(inside)
        placed.append(nearest_boxes(inside, video.times[frames]))
    for corners, frame in dict.fromkeys((tuple(box.box), frame) for boxes in placed for box, frame in boxes):
        clip.boxes.append(list(corners))
        clip.frames.append(frame)
    return SampledClip(clip, video.fingerprint(frames.tolist()), frames.tolist(), placed, outside)


def _time(video: Video, box: Box, start: float, end: float) -> float | None:
    """When the box is seen, or None if that is outside the clip."""
    x1, y1, x2, y2 = box.box
    if x1 >= video.width or y1 >= video.height or x2 <= 0 or y2 <= 0:
        return None
    if box.time is not None:
        return box.time if start <= box.time <= end else None
    first, last = video.frame_at(np.array([start, end]))
    return float(video.times[box.frame]) if first <= box.frame <= last else None


def nearest_boxes(boxes: list[tuple[Box, float]], times: np.ndarray) -> list[tuple[Box, int]]:
    """Each box goes to the nearest sampled frame. Of a phrase's boxes there, those nearest in time stay."""
    placed = []
    best: dict[tuple, tuple[float, float]] = {}
    for box, time in boxes:
        gaps = np.abs(times - time)
        frame = int(gaps.argmin())
        slot, rank = (box.phrase, box.role, frame), (gaps[frame], time)
        best[slot] = min(rank, best.get(slot, rank))
        placed.append((box, frame, slot, rank))
    return [(box, frame) for box, frame, slot, rank in placed if rank == best[slot]]
