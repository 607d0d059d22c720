"""Choose each annotated clip's frames, and put its boxes on them."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from vog.data.schema import Clip
from vog.video.decode import BadVideo, Video
from vog.video.moving import frames_near
from vog.video.records import NAME_THE_FORMAT, SCALES, AnnotatedClip, Box, Sentence
from vog.video.sources import open_video

CLOSE_SECONDS = 0.5  # a box labels no frame that is farther from its own
ROUNDING = 1e-3  # a frame's time, written to the millisecond, still means that frame


@dataclass
class Drawn:
    """A box on the frame that it was drawn on."""

    given: Box
    corners: list[float]  # in pixels
    frame: int  # in the whole video
    time: float  # of that frame
    sampled: int | None = None  # the place of the sampled frame that it labels, if any

    @property
    def words(self) -> tuple:
        return self.given.span, self.given.role


@dataclass
class SampledClip:
    clip: Clip
    key: str  # of all that its features are made from
    shown: str  # of its sampled frames alone
    fps: float | None  # as annotated
    frames: list[int]  # frame numbers in the video
    near: list[int]  # and those on which their motion is measured
    drawn: list[list[Drawn]]  # by sentence
    outside: int  # boxes outside the clip's time or picture, or their sentence's `during`
    mistakes: list[str] = field(default_factory=list)  # of the annotations, which only the video shows

    @property
    def unlabelled(self) -> int:
        """Boxed phrases that have no box close to a sampled frame."""
        return sum(
            len({box.words for box in boxes} - {box.words for box in boxes if box.sampled is not None})
            for boxes in self.drawn
        )


def sample_clips(
    clips: list[AnnotatedClip], frames: int, motion: bool = False
) -> dict[str, SampledClip | str]:
    """Each clip of one video by its id, or why it cannot be read."""

    @cache
    def opened(fps: float | None) -> Video | str:
        try:
            return open_video(clips[0].video, fps)
        except BadVideo as error:
            return str(error)

    sampled: dict[str, SampledClip | str] = {}
    for clip in clips:
        try:
            sampled[clip.id] = (
                video if isinstance(video := opened(clip.fps), str) else _sample(video, clip, frames, motion)
            )
        except BadVideo as error:
            sampled[clip.id] = str(error)
    return sampled


def _sample(video: Video, annotated: AnnotatedClip, count: int, motion: bool) -> SampledClip:
    start, end = video.span(annotated.start, annotated.end)
    sentences = annotated.sentences
    drawn = [_drawn(video, sentence, start, end) for sentence in sentences]
    frames = video.sample(start, end, count)
    for sentence, boxes in zip(sentences, drawn, strict=True):
        _place(boxes, video, frames, sentence)
    if _move_to_boxes(frames, [box for boxes in drawn for box in boxes], video, start, end):
        for sentence, boxes in zip(sentences, drawn, strict=True):
            _place(boxes, video, frames, sentence)
    clip = Clip(annotated.id, annotated.source, video.width, video.height, video=video.url)
    clip.times, clip.numbers = video.times[frames].tolist(), frames.tolist()
    clip.pictures = video.fingerprint(video.sample(start, end, 10).tolist())  # the same for any `count`
    placed = (
        (tuple(box.corners), box.sampled) for boxes in drawn for box in boxes if box.sampled is not None
    )
    for corners, frame in dict.fromkeys(placed):
        clip.boxes.append(list(corners))
        clip.frames.append(frame)
    outside = sum(len(sentence.boxes) for sentence in sentences) - sum(map(len, drawn))
    mistakes = [f"{one.where}: {fault}" for one in sentences for fault in _faults(video, one, start, end)]
    near = frames_near(video, clip.numbers, video.numbers(start, end)) if motion else []
    key, shown = video.fingerprint(clip.numbers + near), video.fingerprint(clip.numbers)
    return SampledClip(clip, key, shown, annotated.fps, clip.numbers, near, drawn, outside, mistakes)


def _faults(video: Video, sentence: Sentence, start: float, end: float) -> list[str]:
    faults = []
    if len(video) > 1 and any(box.frame is None and box.time is None for box in sentence.boxes):
        faults.append(f"the video has {len(video)} frames, so give each box one frame or time.")
    if sentence.during and not (sentence.during[0] < end and start < sentence.during[1]):
        faults.append(f"during is not within the clip, {start:g} to {end:g} seconds of the whole video.")
    # An object may leave the picture in some of its frames.
    astray: Counter[tuple] = Counter()
    for box in sentence.boxes if sentence.box_format != "pixels" else ():
        astray[box.span, box.role] += 1 if _is_astray(_corners(video, sentence, box), video) else -1
    if any(balance > 0 for balance in astray.values()):
        size = f"{video.width} x {video.height}"
        faults.append(f"boxes reach far outside the picture of {size} pixels. {NAME_THE_FORMAT}")
    return faults


def _is_astray(corners: list[float], video: Video) -> bool:
    """Mostly outside the picture, or past its far edges as if they were at 1,000."""
    x1, y1, x2, y2 = corners
    inside = max(min(x2, video.width) - max(x1, 0), 0) * max(min(y2, video.height) - max(y1, 0), 0)
    past = x2 > 1.2 * video.width or y2 > 1.2 * video.height
    return inside < (x2 - x1) * (y2 - y1) / 2 or (past and min(corners) >= 0 and max(corners) <= 1000)


def _corners(video: Video, sentence: Sentence, box: Box) -> list[float]:
    if scale := SCALES.get(sentence.box_format or ""):
        return [x * side / scale for x, side in zip(box.box, (video.width, video.height) * 2, strict=True)]
    return list(box.box)


def _frames_between(video: Video, start: float, end: float) -> range:
    return range(int(video.frame_at(start)), int(video.frame_at(end + ROUNDING)) + 1)


def _drawn(video: Video, sentence: Sentence, start: float, end: float) -> list[Drawn]:
    """The boxes that are in the clip's picture and time, and in the sentence's."""
    if sentence.during:
        start, end = max(start, sentence.during[0]), min(end, sentence.during[1])
    frames, drawn = _frames_between(video, start, end), []
    for box in sentence.boxes:
        x1, y1, x2, y2 = corners = _corners(video, sentence, box)
        frame = (box.frame or 0) if box.time is None else int(video.frame_at(box.time + ROUNDING))
        in_time = frame in frames and (box.time is None or start - ROUNDING <= box.time <= end + ROUNDING)
        if in_time and x1 < video.width and y1 < video.height and x2 > 0 and y2 > 0:
            drawn.append(Drawn(box, corners, frame, float(video.times[frame])))
    return drawn


def _place(boxes: list[Drawn], video: Video, frames: np.ndarray, sentence: Sentence) -> None:
    """A box goes to the nearest sampled frame, if that is close. Of a phrase's there, the nearest stay."""
    times = video.times[frames]
    if sentence.during:
        happens = _frames_between(video, *sentence.during)
        times = np.where((happens.start <= frames) & (frames < happens.stop), times, np.inf)
    ranks: list[tuple] = []
    best: dict[tuple, tuple] = {}
    for box in boxes:
        gaps = np.abs(times - box.time)
        box.sampled = int(gaps.argmin())
        ranks.append(rank := (gaps[box.sampled], box.time, abs((box.given.time or box.time) - box.time)))
        best[box.words, box.sampled] = min(rank, best.get((box.words, box.sampled), rank))
    for box, rank in zip(boxes, ranks, strict=True):
        if rank != best[box.words, box.sampled] or rank[0] > CLOSE_SECONDS + ROUNDING:
            box.sampled = None


def _move_to_boxes(frames: np.ndarray, boxes: list[Drawn], video: Video, start: float, end: float) -> bool:
    """A part of the clip whose middle frame has no box is sampled where the nearest of its boxes is drawn."""
    labelled = {box.sampled for box in boxes}
    used = {(box.words, box.frame) for box in boxes if box.sampled is not None}
    moves: dict[int, list[int]] = {}
    for box in boxes:
        part = min(max(int((box.time - start) / (end - start) * len(frames)), 0), len(frames) - 1)
        if part not in labelled and (box.words, box.frame) not in used:
            moves.setdefault(part, []).append(box.frame)
    for part, drawn_on in moves.items():
        frames[part] = min(drawn_on, key=lambda frame: (abs(frame - frames[part]), frame))
    frames.sort()
    return bool(moves)
