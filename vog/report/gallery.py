"""Groups drawn as in the paper's Figure 4: a column for each clip, a row for each of two frames."""

import logging
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from vog.data.schema import Clip, Query
from vog.data.store import Store
from vog.errors import UserError
from vog.evaluation.predict import Evaluation
from vog.report.analysis import OUTCOMES, analyse
from vog.report.drawing import draw_boxes, font, role_colour
from vog.synth import EXTRACTOR
from vog.synth.pixels import render
from vog.training.api import predict

CANDIDATES = 8  # groups scored for each one shown, so that the rarer of right and wrong turns up
_HEIGHT, _HEADER, _ROWS = 200, 22, 2
_GAPS = {"spat": (2, 8), "temp": (14, 2)}  # between columns and rows; what the strategy joins lies close

log = logging.getLogger(__name__)


@dataclass
class Example:
    strategy: str
    query: Query
    verb: str
    right: bool
    outcomes: list[str | None]  # of each role; None where it has no box
    picture: Image.Image


def examples(job: Evaluation, count: int) -> list[Example]:
    """`count` groups of a SPAT or TEMP evaluation, right and wrong in turn while there are both."""
    job.groups = job.groups[np.random.default_rng(0).permutation(len(job.groups))[: CANDIDATES * count]]
    picks = predict(job)
    analysis = analyse(job, picks)
    right = analysis.right
    turn = np.where(right, right.cumsum(), (~right).cumsum())
    chosen = []
    for index in np.lexsort((~right, turn))[:count]:
        query, rows = job.store.query(picks.queries[index]), analysis.owner == index
        present = picks.clips[index] >= 0
        clips = [job.store.clip(clip) for clip in picks.clips[index, present]]
        outcomes = analysis.outcomes[rows]
        picture = _draw(
            job, query, clips, picks.boxes[rows][:, present], picks.scores[rows][:, present], outcomes
        )
        faults = (list(OUTCOMES)[min(row[row > 0], default=0)] for row in outcomes)
        by_role = [next(faults) if role.boxes else None for role in query.roles]
        chosen.append(Example(job.strategy, query, analysis.verbs[index], right[index], by_role, picture))
    return chosen


def _draw(
    job: Evaluation,
    query: Query,
    clips: list[Clip],
    boxes: np.ndarray,  # [R, C, F, 4]
    scores: np.ndarray,  # [R, C, F]
    outcomes: np.ndarray,  # [R, F]
) -> Image.Image:
    roles = [role for role in query.roles if role.boxes]
    is_target = np.array([clip.id == query.clip for clip in clips])
    shown = scores > job.threshold
    if job.strategy == "spat":  # the clips make one frame, which has one pick a role
        shown &= scores == scores.max(1, keepdims=True)
    frames = _telling_frames(outcomes, shown[:, ~is_target].max((0, 1), initial=False))

    across, down = _GAPS[job.strategy]
    widths = [round(_HEIGHT * np.clip(clip.width / clip.height, 0.5, 2.5)) for clip in clips]
    lefts = np.cumsum([0, *(width + across for width in widths)]).tolist()
    sheet = Image.new("RGB", (lefts[-1] - across, _HEADER + len(frames) * (_HEIGHT + down) - down), "white")
    header = ImageDraw.Draw(sheet)
    for slot, (clip, width, left) in enumerate(zip(clips, widths, lefts, strict=False)):
        fill, ink, title = (
            ("#1f2430", "white", "target") if is_target[slot] else ("#e9ebef", "#555", "distractor")
        )
        header.rectangle((left, 0, left + width - 1, _HEADER - 1), fill)
        header.text((left + width / 2, _HEADER / 2), title, ink, font(15), anchor="mm")
        scale = np.tile([width / clip.width, _HEIGHT / clip.height], 2)
        pictures = _pictures(job.store, clip, frames, (width, _HEIGHT))
        for row, (frame, picture) in enumerate(zip(frames, pictures, strict=True)):
            draw = ImageDraw.Draw(picture)
            for role in roles if is_target[slot] else ():
                for box in np.array(role.boxes)[np.array(role.frames) == frame] * scale:
                    _dashed(draw, box.clip(0, picture.size * 2), role_colour(role.name))
            picked = zip(
                roles, scores[:, slot, frame], boxes[:, slot, frame], shown[:, slot, frame], strict=True
            )
            draw_boxes(
                picture, [(r.name, f"{r.name} {p:.2f}", box * scale) for r, p, box, on in picked if on]
            )
            draw.text(
                (4, _HEIGHT - 4),
                f"frame {frame}",
                "#333",
                font(13),
                "ld",
                stroke_width=1,
                stroke_fill="white",
            )
            sheet.paste(picture, (left, _HEADER + row * (_HEIGHT + down)))
    return sheet


def _telling_frames(outcomes: np.ndarray, alarms: np.ndarray) -> list[int]:
    """An annotated frame, with an error if there is one, and then a frame where a distractor fires."""
    interest = outcomes.clip(max=1).max(0)  # [F]
    first = interest.argmax()
    others = [frame for frame in np.argsort(-interest - 3 * alarms, kind="stable") if frame != first]
    return sorted(map(int, [first, *others][:_ROWS]))


def _dashed(draw: ImageDraw.ImageDraw, box: np.ndarray, colour: str) -> None:
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    for x in range(x1, x2, 8):
        for y in y1, y2:
            draw.line((x, y, min(x + 3, x2), y), colour, 2)
    for y in range(y1, y2, 8):
        for x in x1, x2:
            draw.line((x, y, x, min(y + 3, y2)), colour, 2)


def _pictures(store: Store, clip: Clip, frames: list[int], size: tuple[int, int]) -> list[Image.Image]:
    if EXTRACTOR.items() <= store.layout.extractor.items():
        return [render(clip.id, frame, size[1]).resize(size) for frame in frames]
    if clip.video:
        from vog.video.sources import open_video

        try:
            video = open_video(clip.video)
            return list(video.read(video.frame_at(np.array(clip.times)[frames]), size))
        except UserError as error:
            log.warning("Clip %s is drawn on blank frames: %s", clip.id, error)
    return [Image.new("RGB", size, "#f3f4f6") for _ in frames]
