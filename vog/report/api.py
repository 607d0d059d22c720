"""The function behind `vog report`: one HTML page that needs no other file."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from vog import files
from vog.errors import UserError
from vog.evaluation import wording
from vog.evaluation.metrics import score_thresholds
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.report import DEFAULT_EXAMPLES, MAX_EXAMPLES
from vog.report.analysis import OUTCOMES, analyse
from vog.report.charts import line_chart
from vog.report.gallery import choose, examples
from vog.report.page import Page
from vog.run import BEST, Run
from vog.run_format import read_records
from vog.training.api import open_evaluation, predict

Chart = tuple[str, str, bytes]  # its title, its strategy and threshold, and SVG


def write_report(
    run: files.Location,
    data: files.Location | None = None,
    out: files.Location | None = None,
    split: str = "val",
    overrides: Sequence[str] = (),
    groups: files.Location | None = None,
    count: int = DEFAULT_EXAMPLES,
) -> dict[str, Any]:
    """Evaluate the best checkpoint and write the page, with `count` examples.

    Returns the evaluation's result, with the `errors` in percent and the URL of the `report`.
    """
    if not 0 <= count <= MAX_EXAMPLES:
        raise UserError(f"--examples {count} is not possible: it must be from 0 to {MAX_EXAMPLES}.")
    job = open_evaluation(run, data, split, overrides, groups)
    page = Page("report", files.absolute(out) if out else job.run.file("report.html"))
    picks = predict(job)
    result, analysis = job.score(picks), analyse(job, picks)
    errors = dict(zip(OUTCOMES, (100 * analysis.shares.mean(0)).tolist(), strict=True))
    places = choose(analysis, count)
    page.write(
        run=job.run,
        store=job.store,
        settings=json.dumps(asdict(job.run.config), indent=2),
        result=result,
        groups=wording.describe_groups(result),
        remarks=wording.remarks(result),
        titles=wording.TITLES,
        intervals=wording.describe_intervals(result),
        charts=[*_training_charts(job.run), _threshold_chart(job, picks)],
        outcomes=OUTCOMES,
        errors=errors,
        tables={
            "Role": analysis.table(analysis.names),
            "Verb": analysis.table(analysis.verbs[analysis.owner]),
        },
        gallery=examples(job, picks, analysis, places),
        shown=_tally(analysis.right[places]),
        total=_tally(analysis.right),
        roles=np.unique(analysis.names[np.isin(analysis.owner, places)]),
        verbs=np.unique(analysis.verbs[places]),
    )
    return result | {"errors": errors, "report": page.url}


def _tally(right: np.ndarray) -> dict[str, int]:
    return {"right": int(right.sum()), "wrong": int((~right).sum())}


def _metric_series(results: list[dict[str, Any]]) -> dict[str, Sequence[float]]:
    return {title: [result["paper"][key] for result in results] for key, title in wording.TITLES.items()}


def _training_charts(run: Run) -> Iterator[Chart]:
    """An imported checkpoint has no history, and so no charts."""
    records = read_records(run.url)
    if steps := [record for record in records if "loss" in record]:
        losses: dict[str, Sequence[float]] = {"loss": [record["loss"] for record in steps]}
        chart = line_chart("step", [record["step"] for record in steps], losses, percent=False)
        yield "Training", run.config.data.strategy.upper(), chart
    if epochs := [record for record in records if "val" in record]:
        results = [record["val"] for record in epochs]
        thresholds = {result["threshold"] for result in results}
        threshold = f"threshold {thresholds.pop():g}" if len(thresholds) == 1 else "each epoch's threshold"
        best = run.read_checkpoint(BEST)[1].get("epoch")
        chart = line_chart(
            "epoch", [record["epoch"] for record in epochs], _metric_series(results), mark=best
        )
        yield (
            ("Training clips (%)" if results[0].get("split") == "train" else "Validation (%)"),
            f"{results[0]['strategy'].upper()}, {threshold}",
            chart,
        )


def _threshold_chart(job: Evaluation, picks: Picks) -> Chart:
    thresholds = np.arange(0, 1, 0.02).tolist()
    series = _metric_series(score_thresholds(job.store, picks, job.strategy, thresholds))
    chart = line_chart("threshold", thresholds, series, mark=job.threshold)
    return "By threshold (%)", job.strategy.upper(), chart
