"""The function behind `vog demo`: the whole pipeline on synthetic clips, with no download."""

import io
import sys
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw

from vog import files, folders, locks
from vog.data.earlier import open_earlier
from vog.errors import UserError
from vog.formats import Damaged
from vog.recipes import load_config
from vog.report.api import write_report
from vog.report.drawing import font, role_colour
from vog.report.gallery import Example, one_example
from vog.runtime import ray_session
from vog.synth import DEFAULT_CLIPS
from vog.synth.build import synthesize
from vog.training.api import open_evaluation, train

_TITLE_HEIGHT = 44


def demo(out: files.Location, clips: int = DEFAULT_CLIPS, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Write `out`/data and `out`/run, or finish what is there. Returns the validation result."""
    config = load_config("demo", overrides)
    data, run = (files.join(files.absolute(out), name) for name in ("data", "run"))
    with locks.writing(data):
        clips = _with_stored(clips, data, run)
        with ray_session():
            print(f"Making {clips} synthetic clips in {data}", file=sys.stderr)
            synthesize(data, clips)
            print(f"Training in {run}", file=sys.stderr)
            train(config, data, run, workers=1)
    result = write_report(run, data)
    example = one_example(open_evaluation(run, data, overrides=["eval.strategy=spat"]))
    files.write(files.join(run, "example.png"), _titled(example))
    return result | {"data": data, "run": run}


def _with_stored(clips: int, data: str, run: str) -> int:
    """The number of clips to make: a rerun neither drops any, nor changes the store under its run."""
    earlier = open_earlier(data)
    try:
        stored = len(earlier.clips) if earlier else 0
    except Damaged:  # `synthesize` mends it
        return clips
    if 0 < stored < clips and folders.contents(run):
        raise UserError(f"{run} was trained on {stored} clips. Give --clips {stored}, or another --out.")
    if 0 < clips < stored:
        print(
            f"{data} holds {stored} clips, and all are kept. For fewer, give another --out.", file=sys.stderr
        )
        return stored
    return clips


def _titled(example: Example) -> bytes:
    """The example under its query, as a small PNG."""
    step, height = example.columns[0].width + 2, example.columns[0].height
    width = step * len(example.columns) - 2
    image = Image.new("RGB", (width, _TITLE_HEIGHT + height), "white")
    for place, column in enumerate(example.columns):
        image.paste(column, (place * step, _TITLE_HEIGHT))
    draw, face = ImageDraw.Draw(image), font(22)
    phrases = [f" [{role.name} {' '.join(role.words)}] " for role in example.query.roles]
    left = (width - draw.textlength("".join(phrases), face)) / 2
    for role, phrase in zip(example.query.roles, phrases, strict=True):
        draw.text((left, _TITLE_HEIGHT / 2), phrase, role_colour(role.name), face, anchor="lm")
        left += draw.textlength(phrase, face)
    png = io.BytesIO()
    image.save(png, "PNG", optimize=True)
    return png.getvalue()
