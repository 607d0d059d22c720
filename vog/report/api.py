"""The function behind `vog report`: one HTML page that needs no other file."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from vog import files
from vog.errors import UserError
from vog.evaluation.metrics import score_thresholds
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.report import DEFAULT_EXAMPLES, MAX_EXAMPLES
from vog.report.analysis import OUTCOMES, analyse
from vog.report.charts import line_chart
from vog.report.drawing import role_colour
from vog.report.gallery import examples
from vog.run import BEST, Run
from vog.training.api import open_evaluation, predict
from vog.training.journal import read_records

_SIGNATURE = '<!doctype html>\n<meta name="generator" content="vog report">\n'
_TITLES = {"acc": "Acc", "sacc": "SAcc", "cons": "Cons", "vacc": "VAcc"}


def write_report(
    run: str,
    data: str | None = None,
    out: str | None = None,
    split: str = "val",
    overrides: Sequence[str] = (),
    groups: str | None = None,
    count: int = DEFAULT_EXAMPLES,
) -> dict[str, Any]:
    """Evaluate the best checkpoint and write the page, with `count` examples each of SPAT and TEMP.

    Returns the evaluation's result, with the `errors` in percent and the URL of the `report`.
    """
    if not 0 <= count <= MAX_EXAMPLES:
        raise UserError(f"--examples {count} is not possible: it must be from 0 to {MAX_EXAMPLES}.")
    opened = Run.open(run)
    out = files.absolute(out) if out else opened.file("report.html")
    if files.exists(out) and not files.read(out).startswith(_SIGNATURE.encode()):
        raise UserError(f"{out} exists and is not a report. Give another --out.")

    def evaluation(*more: str) -> Evaluation:
        return open_evaluation(run, data, split, [*overrides, *more], groups)

    job = evaluation()
    picks = predict(job)
    result, analysis = job.score(picks), analyse(job, picks)
    errors = dict(zip(OUTCOMES, (100 * analysis.shares.mean(0)).tolist(), strict=True))
    strategies = ("spat", "temp") if count else ()
    gallery = [one for name in strategies for one in examples(evaluation(f"eval.strategy={name}"), count)]

    templates = Environment(
        loader=PackageLoader("vog.report", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= {"colour": role_colour, "svg": _svg_url, "picture": _picture_url}
    page = templates.get_template("page.html").render(
        run=job.run,
        name=job.run.name,
        store=job.store,
        settings=json.dumps(asdict(job.run.config), indent=2),
        result=result,
        titles=_TITLES,
        charts=_training_charts(job.run) | {"By threshold (%)": _threshold_chart(job, picks)},
        outcomes=OUTCOMES,
        errors=errors,
        tables={
            "Role": analysis.table(analysis.names),
            "Verb": analysis.table(analysis.verbs[analysis.owner]),
        },
        gallery=gallery,
        roles=sorted({role.name for one in gallery for role in one.query.roles if role.boxes}),
    )
    files.write(out, (_SIGNATURE + page).encode())
    return result | {"errors": errors, "report": out}


def _metric_series(results: list[dict[str, Any]]) -> dict[str, Sequence[float]]:
    return {title: [result["paper"][key] for result in results] for key, title in _TITLES.items()}


def _training_charts(run: Run) -> dict[str, bytes]:
    """An imported checkpoint has no history, and so no charts."""
    records, charts = read_records(run.url), {}
    if steps := [record for record in records if "loss" in record]:
        losses: dict[str, Sequence[float]] = {"loss": [record["loss"] for record in steps]}
        charts["Training"] = line_chart("step", [record["step"] for record in steps], losses, percent=False)
    if epochs := [record for record in records if "val" in record]:
        series = _metric_series([record["val"] for record in epochs])
        best = run.read_checkpoint(BEST)[1].get("epoch")
        charts["Validation (%)"] = line_chart(
            "epoch", [record["epoch"] for record in epochs], series, mark=best
        )
    return charts


def _threshold_chart(job: Evaluation, picks: Picks) -> bytes:
    thresholds = np.arange(0, 1, 0.02).tolist()
    series = _metric_series(score_thresholds(job.store, picks, job.strategy, thresholds))
    return line_chart("threshold", thresholds, series, mark=job.threshold)


def _svg_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _picture_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
