"""The function behind `vog demo`: the whole pipeline on synthetic clips, with no download."""

import io
import sys
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw

from vog import files
from vog.recipes import load_config
from vog.report.api import write_report
from vog.report.drawing import font, role_colour
from vog.report.gallery import Example, one_example
from vog.runtime import ray_session
from vog.synth import DEFAULT_CLIPS
from vog.synth.build import synthesize
from vog.training.api import open_evaluation, train

_TITLE_HEIGHT = 44


def demo(out: str, clips: int = DEFAULT_CLIPS, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Write `out`/data and `out`/run, or finish what is there. Returns the validation result."""
    config = load_config("demo", overrides)
    data, run = (files.join(files.absolute(out), name) for name in ("data", "run"))
    with ray_session():
        print(f"Making {clips} synthetic clips in {data}", file=sys.stderr)
        synthesize(data, clips)
        print(f"Training in {run}", file=sys.stderr)
        train(config, data, run, workers=1)
    result = write_report(run, data)
    example = one_example(open_evaluation(run, data, overrides=["eval.strategy=spat"]))
    files.write(files.join(run, "example.png"), _titled(example))
    return result | {"data": data, "run": run}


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
