"""Where one shot ends and the next begins: at a cut, or in the middle of a cross-fade."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np

from vog.perception.flow import CUT_MISMATCH, Step, steps, windows

UNRELATED = 0.45
CUT_SPIKE = 2.5  # times the mismatch of the frames around
FLASH_SECONDS = 0.14
SAME_SCENE = 0.8  # a correlation
FADE_REACHES = (0.1, 0.17, 0.27, 0.4)  # seconds from a cross-fade's middle to the pictures that it mixes
FADE_ERROR = 0.75  # 0 for an exact mix of two pictures, and 1 for either of them
FADE_APART = 0.25  # of the candidates within this many seconds, the strongest is the middle


class Opening(Enum):
    """How a frame begins a shot. The value is the seconds on either side that make poor keyframes."""

    CUT = 0.06
    FADE = 0.2


@dataclass
class _Seen:
    step: Step
    outline: np.ndarray  # the thumbnail less its broad shading, which unrelated pictures often share
    cut: bool = False
    fade: float = 0  # how strongly it looks like the middle of a cross-fade

    def time(self) -> float:
        return self.step.time


def _correlation(a: _Seen, b: _Seen) -> float:
    return float(a.outline @ b.outline / (np.linalg.norm(a.outline) * np.linalg.norm(b.outline) + 1e-4))


def _is_cut(window: list[_Seen], place: int) -> bool:
    now = window[place]
    if now.step.mismatch < CUT_MISMATCH:
        return False
    before = [one for one in window[:place] if now.time() - one.time() <= FLASH_SECONDS]
    after = [one for one in window[place + 1 :] if one.time() - now.time() <= FLASH_SECONDS]
    around = sorted(one.step.mismatch for one in before + after)
    # One neighbour may be a cut too. With so few frames a second that there is none, only the size tells.
    if now.step.mismatch < (CUT_SPIKE * around[-2] if len(around) > 1 else UNRELATED):
        return False
    # After a flash, or a change of light, the scene is still the same.
    return all(_correlation(a, b) < SAME_SCENE for a in before or [window[place - 1]] for b in [now, *after])


def _fade(window: list[_Seen], place: int) -> float:
    """Above 0 if the frame is the mean of an earlier and a later one that no motion relates."""
    now, best, ends = window[place], 0.0, None
    for seconds in FADE_REACHES:
        reach = bisect_left(window, now.time() + seconds - 0.01, key=_Seen.time) - place
        if not 0 < reach <= min(place, len(window) - 1 - place):
            continue
        a, b = window[place - reach], window[place + reach]
        apart, error = a.outline - b.outline, 2 * now.outline - a.outline - b.outline
        strength = float(FADE_ERROR * apart @ apart - error @ error)
        if strength > best and _correlation(a, b) < SAME_SCENE / 2:
            best, ends = strength, (a, b)
    if ends is None:
        return 0
    _, across = steps((one.time(), one.step.grey) for one in ends)
    return best if across.mismatch > UNRELATED else 0


def _judged(found: Iterable[Step]) -> Iterator[_Seen]:
    seen = (_Seen(one, (one.thumbnail - cv2.GaussianBlur(one.thumbnail, (0, 0), 3)).ravel()) for one in found)
    for window, place in windows(seen, max(FADE_REACHES), _Seen.time):
        window[place].cut, window[place].fade = _is_cut(window, place), _fade(window, place)
        yield window[place]


def openings(found: Iterable[Step]) -> Iterator[tuple[Step, Opening | None]]:
    """Each step, and how it begins a shot if it does. The first one does."""
    for window, place in windows(_judged(found), FADE_APART, _Seen.time):
        now = window[place]
        if now.cut or place == 0:
            yield now.step, Opening.CUT
        elif now.fade and max(window, key=lambda one: (one.cut, one.fade)) is now:
            yield now.step, Opening.FADE
        else:
            yield now.step, None
