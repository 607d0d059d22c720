"""One pass over a video: its shots, their keyframes' regions, and how those regions move."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from PIL import Image

from vog.errors import UserError
from vog.perception.flow import grey_size, steps, windows
from vog.perception.motion import SECONDS, Motion
from vog.perception.parts import Keyframe
from vog.tracking.carry import carry, own_motion
from vog.tracking.chunks import Chunk, Regions, Trail
from vog.tracking.colours import colours_of
from vog.tracking.shots import Opening, openings
from vog.video.decode import Frame, Video

KEYFRAMES_A_SECOND = 1.0  # on average, at most
SPARE_KEYFRAMES = 12  # for each video on top of those, which lets a short clip have what it needs
UNREST_A_KEYFRAME = 0.4
LONGEST_GAP = 3.0  # seconds between keyframes
# Seconds between outlined keyframes, by the seconds that are watched. A short clip can afford all of them.
OUTLINE_GAPS = {4: 0, 16: 3}
TRAIL_RATE = 26  # a trail holds at most this many frames a second

type Look[Found] = Callable[[Iterable[Keyframe]], Iterable[Found]]


class _Budget:
    """A keyframe is due when enough unrest has built up, and enough grows while keyframes are overspent."""

    def __init__(self, seconds: float, density: float) -> None:
        self.rate = density * (KEYFRAMES_A_SECOND + SPARE_KEYFRAMES / seconds)
        self.density = density
        self.debt = self.unrest = self.waited = 0.0

    def wait(self, seconds: float, unrest: float) -> None:
        self.debt = max(0, self.debt - self.rate * seconds)
        self.unrest += (
            unrest**0.75 * seconds**0.25
        )  # calm footage still drifts, so it gets more than its share
        self.waited += seconds

    @property
    def due(self) -> float:
        """1 or more when it is time."""
        return self.density * max(
            self.unrest / UNREST_A_KEYFRAME / math.exp(self.debt / 2), self.waited / LONGEST_GAP
        )

    def open_shot(self) -> None:
        """Its first keyframe is free, unless keyframes are being saved."""
        self.debt = max(0, self.debt - (self.density >= 1))

    def spend(self) -> None:
        self.debt, self.unrest, self.waited = min(self.debt + 1, 8), 0, 0


@dataclass(frozen=True)
class _Moment:
    shot: int
    number: int
    time: float
    flow: np.ndarray
    camera: np.ndarray
    change: float
    key: Keyframe | None


def _moments(video: Video, numbers: range, forced: set[int], density: float) -> Iterator[_Moment]:
    waiting: deque[Frame] = deque()  # a full picture is kept only until its turn

    def greys() -> Iterator[tuple[float, np.ndarray]]:
        for frame in video.at(numbers):
            waiting.append(frame)
            yield frame.time, frame.grey(grey_size(video.width, video.height))

    budget, shot, settled, has_key = _Budget(len(numbers) / video.rate, density), -1, 0.0, False
    reach, outlined = max(Opening.FADE.value, SECONDS), -math.inf
    outline_gap = np.interp(len(numbers) / video.rate, list(OUTLINE_GAPS), list(OUTLINE_GAPS.values()))
    for window, place in windows(openings(steps(greys())), reach, lambda pair: pair[0].time):
        (step, opening), frame, change = window[place], waiting.popleft(), 0.0
        seconds = max(step.time - window[max(place - 1, 0)][0].time, 1e-3)
        budget.wait(seconds, 0 if opening else step.unrest)
        if opening:
            shot, settled, has_key = shot + 1, step.time + opening.value, False
            budget.open_shot()
        else:
            change = step.change / seconds
        ahead = window[place + 1 :]
        is_last = not ahead or ahead[0][1] is not None
        ends = [later.time - how.value for later, how in ahead if how] or [
            window[-1][0].time - Opening.CUT.value
        ]
        is_closing = is_last or step.time >= ends[0]
        # A box is better drawn between two keyframes than carried on from the last.
        is_due = budget.due >= (0.4 if is_closing else 1)
        is_key = is_due if has_key else is_last or (density > 0 and step.time >= settled)
        key = None
        if is_key or frame.number in forced:
            budget.spend()
            if len(numbers) > 1 and step.time - outlined >= outline_gap:
                outlined = step.time
            motion, has_key = Motion.around([step for step, _ in window], place), True
            key = Keyframe(Image.fromarray(frame.rgb()), motion, outlined == step.time)
        yield _Moment(shot, frame.number, frame.time, step.flow, step.camera, change, key)


def _seen[Found](moments: Iterator[_Moment], look: Look[Found]) -> Iterator[tuple[_Moment, Found | None]]:
    """Each moment, with its regions if it is a keyframe. Moments wait here while `look` reads ahead."""
    waiting: deque[_Moment] = deque()

    def keyframes() -> Iterator[Keyframe]:
        for moment in moments:
            waiting.append(moment)
            if moment.key:
                yield moment.key

    for found in look(keyframes()):
        while not waiting[0].key:
            yield waiting.popleft(), None
        yield waiting.popleft(), found
    yield from ((moment, None) for moment in waiting)


@dataclass
class _Stretch:
    """The motion between two keyframes, or between one and an end of its shot."""

    frames: list[int]
    flows: list[np.ndarray] = field(default_factory=list)  # from each of those frames to the next
    cameras: list[np.ndarray] = field(default_factory=list)
    seconds: float = 0

    def extend(self, moment: _Moment, seconds: float, stride: int) -> None:
        if len(self.frames) > 1 and self.frames[-1] - self.frames[-2] < stride:
            self.frames[-1] = moment.number
            self.flows[-1] = self.flows[-1] + moment.flow
            self.cameras[-1] = self.cameras[-1] + moment.camera
        else:
            self.frames.append(moment.number)
            self.flows.append(moment.flow)
            self.cameras.append(moment.camera)
        self.seconds += seconds


def _trail(
    boxes: np.ndarray, colours: np.ndarray, before: _Stretch, after: _Stretch, size: tuple[int, int]
) -> bytes:
    scale = np.array(size * 2, np.float32)
    start = boxes.astype(np.float32) / scale
    path = [*carry(start, before.flows[::-1], backwards=True)[::-1], start, *carry(start, after.flows)]
    moved = map(own_motion, path, before.flows + after.flows, before.cameras + after.cameras, strict=False)
    motion = sum(moved, np.zeros(len(boxes))) / max(before.seconds + after.seconds, 1e-3)
    frames = np.array(before.frames + after.frames[1:])
    return Trail(size, frames, (np.stack(path) - start) * scale, motion, colours).pack()


@dataclass
class _Draft[Found: Regions]:
    shot: int
    frames: list[tuple[int, float, float]] = field(default_factory=list)  # number, time, change
    keyframes: list[int] = field(default_factory=list)
    regions: list[Found] = field(default_factory=list)
    trails: list[bytes] = field(default_factory=list)

    def chunk(self) -> Chunk[Found]:
        numbers, times, change = map(np.array, zip(*self.frames, strict=True))
        keyframes = np.array(self.keyframes)
        return Chunk(
            self.shot, numbers, times, change.astype(np.float32), keyframes, self.regions, self.trails
        )


def _chunks[Found: Regions](
    shot: int, moments: Iterator[tuple[_Moment, Found | None]], video: Video, most: int
) -> Iterator[Chunk[Found]]:
    size, stride = (video.width, video.height), math.ceil(video.rate / TRAIL_RATE)
    draft: _Draft[Found] = _Draft(shot)
    before = after = _Stretch([])
    colours = np.empty(0)  # of the last keyframe's regions
    for moment, found in moments:
        if draft.frames:
            after.extend(moment, moment.time - draft.frames[-1][1], stride)
        else:
            after = _Stretch([moment.number])
        if moment.key and found is not None:
            if draft.regions:
                draft.trails.append(_trail(draft.regions[-1].boxes, colours, before, after, size))
            if len(draft.regions) == most:
                yield draft.chunk()
                draft = _Draft(shot)
            before, after = after, _Stretch([moment.number])
            draft.keyframes.append(moment.number)
            draft.regions.append(found)
            colours = colours_of(np.asarray(moment.key.picture), found.boxes)
        draft.frames.append((moment.number, moment.time, moment.change))
    draft.trails.append(_trail(draft.regions[-1].boxes, colours, before, after, size))
    yield draft.chunk()


def watch[Found: Regions](
    video: Video,
    look: Look[Found],
    start: float | None = None,
    end: float | None = None,
    keyframes: Iterable[int] | None = None,
    most: int = 10,
    density: float = 1.0,
) -> Iterator[Chunk[Found]]:
    """Chunks of 1 to `most` keyframes, which hold each frame from `start` to `end` (seconds) once.

    `look` finds keyframes' regions. The frame numbers in `keyframes` are among those that it is given, and
    `density` multiplies how many others are.
    """
    numbers, forced = video.numbers(start, end), set(map(int, () if keyframes is None else keyframes))
    if outside := [number for number in forced if number not in numbers]:
        raise UserError(
            f"{video.name}: frame {min(outside)} is not among frames {numbers[0]} to {numbers[-1]}."
        )
    seen = _seen(_moments(video, numbers, forced, density), look)
    for shot, moments in groupby(seen, lambda pair: pair[0].shot):
        yield from _chunks(shot, moments, video, most)
