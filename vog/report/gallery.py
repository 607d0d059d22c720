"""Groups drawn as in the paper's Figure 4: a column for each clip, a row for each of a few frames."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from vog.data.schema import Clip, Query, Role
from vog.data.store import Store
from vog.data.strategies import is_joined
from vog.errors import UserError
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.report.analysis import OUTCOMES, WRONG_CLIP, Analysis, analyse
from vog.report.drawing import Label, Mark, draw_marks, font, role_colour, stamp
from vog.synth import EXTRACTOR
from vog.synth.pixels import render
from vog.training.api import predict

_WIDTH, _HEADER, _GAP, _LETTERS = 300, 26, 4, 20  # a phone shows a column at half its size
_LEAST_ROWS, _FEW = 2, 8

log = logging.getLogger(__name__)


@dataclass
class Example:
    query: Query
    verb: str
    right: bool
    outcomes: list[list[str]]  # of each role: its kinds of error, or "right"; none where it has no box
    columns: list[Image.Image]  # one for each clip


def choose(analysis: Analysis, count: int) -> list[int]:
    """Places of `count` queries, right and wrong in turn. Up to three in four are wrong, of every kind."""
    order, is_right = np.random.default_rng(0).permutation(len(analysis.verbs)).tolist(), analysis.right
    kinds = np.zeros((len(order), len(OUTCOMES)), bool)
    np.logical_or.at(kinds, analysis.owner, analysis.shares > 0)
    # A query's turn is its place among those with the same error, so the rarest kinds come early too.
    turns = np.where(kinds[order, 1:], kinds[order, 1:].cumsum(0), np.inf).min(1)
    wrong = [order[place] for place in np.argsort(turns, kind="stable") if turns[place] < np.inf]
    right = [place for place in order if is_right[place]]
    wrong = wrong[: max(count * 3 // 4, count - len(right))]
    right = right[: count - len(wrong)]
    return [place for _, place in sorted([*enumerate(right), *((n + 0.5, q) for n, q in enumerate(wrong))])]


def examples(job: Evaluation, picks: Picks, analysis: Analysis, places: list[int]) -> Iterator[Example]:
    for place in places:
        query, rows = job.store.query(picks.queries[place]), analysis.owner == place
        outcomes = analysis.outcomes[rows]
        faults = ([list(OUTCOMES)[code] for code in np.unique(row[row > 0])] or ["right"] for row in outcomes)
        by_role = [next(faults) if role.boxes else [] for role in query.roles]
        columns = _draw(job, picks, place, query, rows, analysis)
        yield Example(query, analysis.verbs[place], not (outcomes > 0).any(), by_role, columns)


def one_example(job: Evaluation) -> Example:
    """A right group, if there is one among the first few."""
    job.groups = job.groups[:_FEW]
    picks = predict(job)
    analysis = analyse(job, picks)
    return next(examples(job, picks, analysis, choose(analysis, 1)))


def _draw(
    job: Evaluation, picks: Picks, place: int, query: Query, rows: np.ndarray, analysis: Analysis
) -> list[Image.Image]:
    roles, target = [role for role in query.roles if role.boxes], picks.target[place]
    boxes, scores, outcomes = picks.boxes[rows], picks.scores[rows], analysis.outcomes[rows]  # [R, C, F, ...]
    counted = scores > job.threshold
    if job.strategy == "spat":  # the clips make one frame, which has one pick a role
        counted &= scores == scores.max(1, keepdims=True)
    elif not is_joined(job.strategy):  # one clip is chosen
        counted &= (np.arange(scores.shape[1]) == analysis.slots[rows, None])[..., None]
    drawn = counted.copy()
    drawn[:, target] |= (outcomes >= 0) & (scores[:, target] > -np.inf)
    frames = _telling_frames(outcomes, np.delete(counted, target, 1).any(1))

    columns = []
    for slot in np.flatnonzero(picks.clips[place] >= 0):
        clip = job.store.clip(picks.clips[place, slot])
        height = round(_WIDTH * np.clip(clip.height / clip.width, 0.4, 1.5))
        scale = np.tile([_WIDTH / clip.width, height / clip.height], 2)
        column = _column(slot == target, len(frames) * (height + _GAP) - _GAP)
        pictures = _pictures(job.store, clip, frames, (_WIDTH, height))
        for row, (frame, picture) in enumerate(zip(frames, pictures, strict=True)):
            at = slice(None), slot, frame
            marks = [
                _pick(role, box * scale, score, counts)
                for role, box, score, counts, is_drawn in zip(
                    roles, boxes[at], scores[at], counted[at], drawn[at], strict=True
                )
                if is_drawn
            ]
            truths = [mark for role in roles for mark in _truths(role, frame, scale) if slot == target]
            stamp(picture, f"frame {frame}", _LETTERS - 4)
            draw_marks(picture, marks + truths)
            column.paste(picture, (0, _HEADER + row * (height + _GAP)))
        columns.append(column)
    return columns


def _column(is_target: bool, height: int) -> Image.Image:
    fill, ink, title = ("#1f2430", "white", "target") if is_target else ("#d5d9e0", "#333", "distractor")
    column = Image.new("RGB", (_WIDTH, _HEADER + height), fill)
    ImageDraw.Draw(column).text((_WIDTH / 2, _HEADER / 2), title, ink, font(_LETTERS), anchor="mm")
    return column


def _pick(role: Role, box: np.ndarray, score: float, counts: bool) -> Mark:
    # Rounded down, so that a score under the threshold never reads as the threshold.
    figure = f"{math.floor(round(score * 100, 4)) / 100:.2f}" if score >= 0.01 else f"{score:.0e}"
    label = Label(
        f"{role.name} {figure}" if counts else f"({role.name} {figure})", _LETTERS, role_colour(role.name)
    )
    return Mark(box.tolist(), label, "solid" if counts else "thin")


def _truths(role: Role, frame: int, scale: np.ndarray) -> list[Mark]:
    label = Label("true", _LETTERS, "white", role_colour(role.name))
    boxes = np.array(role.boxes)[np.array(role.frames) == frame] * scale
    return [Mark(box, label, "dashed") for box in boxes.tolist()]


def _telling_frames(outcomes: np.ndarray, alarms: np.ndarray) -> list[int]:
    """Few frames that show each error of each role. Both are [R, F]: `alarms` is where a distractor fires."""
    needs = [row == code for row in outcomes for code in np.unique(row[row > 0])]
    needs += [alarm for row, alarm in zip(outcomes, alarms, strict=True) if WRONG_CLIP in row and alarm.any()]
    frames: list[int] = []
    while needs:
        frames.append(int(np.sum(needs, 0).argmax()))
        needs = [need for need in needs if not need[frames[-1]]]
    annotated = np.argsort(-(outcomes >= 0).sum(0), kind="stable").tolist()
    return sorted(list(dict.fromkeys(frames + annotated))[: max(_LEAST_ROWS, len(frames))])


def _pictures(store: Store, clip: Clip, frames: list[int], size: tuple[int, int]) -> list[Image.Image]:
    if EXTRACTOR.items() <= store.layout.extractor.items():
        return [render(clip.id, frame, size[1]).resize(size) for frame in frames]
    if clip.video:
        from vog.video.sources import open_video

        try:
            video = open_video(clip.video)
            numbers = np.array(clip.numbers) if clip.numbers else video.frame_at(np.array(clip.times))
            return list(video.read(numbers[frames], size))
        except UserError as error:
            log.warning("Clip %s is drawn on blank frames: %s", clip.id, error)
    return [Image.new("RGB", size, "#f3f4f6") for _ in frames]
