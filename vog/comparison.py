"""The function behind `vog compare`: runs side by side, and whether their differences are real."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from vog import files
from vog.errors import UserError
from vog.evaluation import wording
from vog.evaluation.metrics import FIGURES, METRICS
from vog.evaluation.picks import groundable
from vog.evaluation.predict import Evaluation
from vog.evaluation.statistics import CANNOT_TELL, REAL, THESE_RUNS, Tally, difference, summary
from vog.formats import checksum
from vog.recipes import dotted
from vog.run import Run, locate
from vog.tables import Table, comma_separated
from vog.training.api import open_evaluation, predict
from vog.training.checkpoint import FREE_SETTINGS

Comparison = dict[str, Any]
_VERDICTS = {
    REAL: "The difference is real.",
    THESE_RUNS: "These two runs differ, but one seed each cannot tell whether the settings are the cause.",
    CANNOT_TELL: "Cannot tell.",
}


def compare(
    runs: Sequence[files.Location],
    data: files.Location | None = None,
    split: str = "val",
    overrides: Sequence[str] = (),
    groups: files.Location | None = None,
    by: str = "paper.acc",
    out: files.Location | None = None,
) -> Comparison:
    """Score each run, and test the figure `by` of each row against the first row's.

    Runs that differ only by seed share a row. `out` is a .md, .tex or .csv file for the table.
    """
    if by not in FIGURES:
        raise UserError(f"--by {by} is not possible: it must be one of {', '.join(FIGURES)}.")
    urls = list(map(locate, runs))
    if len(set(urls)) < max(len(urls), 2):
        raise UserError("Give two runs or more, and each of them once.")
    if out and not files.absolute(out).lower().endswith((".md", ".tex", ".csv")):
        raise UserError(f"--out {out} must end in .md, .tex or .csv.")
    jobs = [open_evaluation(url, data, split, overrides, groups) for url in urls]
    _require_one_task(jobs)
    results, tallies = [], []
    for job, name in zip(jobs, _names(urls), strict=True):
        picks = predict(job)
        results.append({"name": name, "run": job.run.url, "seed": job.run.config.seed} | job.score(picks))
        tallies.append(job.tallies(picks))

    rows = _rows([job.run for job in jobs])
    if only_seeds := len(rows) == 1:
        rows = [[index] for index in rows[0]]
    pooled = [{name: Tally.of_seeds([tallies[i][name] for i in row]) for name in FIGURES} for row in rows]
    tests = [difference(pooled[0][by], figures[by], len(rows) - 1) for figures in pooled[1:]]
    if only_seeds:  # whatever the videos say, it is training's noise
        tests = [test | {"verdict": CANNOT_TELL} for test in tests]
    settings = [_settings(jobs[row[0]].run) | {"seed": [results[i]["seed"] for i in row]} for row in rows]
    keys = {key: None for one in settings for key, value in one.items() if value != {}}
    varied = [key for key in keys if any(one.get(key) != settings[0].get(key) for one in settings)]
    document = {
        "by": by,
        "only_seeds": only_seeds,
        "rows": [
            {
                "name": str(results[row[0]]["name"]) + f" and {len(row) - 1} more" * (len(row) > 1),
                "runs": [results[index] for index in row],
                "settings": {key: own.get(key) for key in varied},
                "figures": {name: summary(tally) for name, tally in figures.items()},
                "against_first": test,
            }
            for row, own, figures, test in zip(rows, settings, pooled, [None, *tests], strict=True)
        ],
    }
    if out:
        _write(document, files.absolute(out))
    return document


def _names(urls: list[str]) -> list[str]:
    """As few of the last folders as tell the runs apart."""
    parts, depth = [url.split("/") for url in urls], 1
    while len({tuple(one[-depth:]) for one in parts}) < len(urls):
        depth += 1
    return ["/".join(one[-depth:]) for one in parts]


def _questions(job: Evaluation) -> tuple[list, list]:
    """Each query's group, and the true boxes of its roles, in terms that hold for any store."""
    store, groups, roles = job.store, job.groups, job.store.roles
    ids = store.queries["id"].take(groups.queries).to_pylist()
    clips = [sorted(store.clip_ids[clip] for clip in row if clip >= 0) for row in groups.clips.tolist()]
    truth = []
    for owner, role in zip(*groundable(store, groups.queries), strict=True):
        own = slice(*roles.box_offsets[role : role + 2])
        truth.append((ids[owner], roles.names[role], roles.frames[own].tolist(), roles.boxes[own].tolist()))
    sources = store.clips["source"].take(store.query_clips[groups.queries]).to_pylist()
    return sorted(zip(ids, sources, clips, strict=True)), sorted(truth)


def _require_one_task(jobs: list[Evaluation]) -> None:
    first, asked = jobs[0], _questions(jobs[0])
    for job in jobs[1:]:
        both = f"{first.run.url} and {job.run.url}"
        if job.strategy != first.strategy:
            raise UserError(
                f"{both} would be scored under different strategies, {first.strategy.upper()} and "
                f"{job.strategy.upper()}. Choose one with --strategy."
            )
        if (own := _questions(job)) != asked:
            what = "on different groups" if own[0] != asked[0] else "against different boxes"
            advice = "--clips and --sampling" if job.store.id == first.store.id else "--data"
            raise UserError(f"{both} would be scored {what}, so they do not compare. Give {advice}.")


def _settings(run: Run) -> dict[str, Any]:
    """All that a run's figures depend on, but for its seed."""
    settings = {key: value for key, value in dotted(asdict(run.config)).items() if key not in FREE_SETTINGS}
    del settings["seed"]
    settings["eval.strategy"] = settings["eval.strategy"] or settings["data.strategy"]
    stopped = run.epochs_done if run.unfinished else None
    return settings | {"store": run.store_id, "--init-from": run.init_from, "stopped after epoch": stopped}


def _rows(runs: list[Run]) -> list[list[int]]:
    """A seed that comes again with the same settings starts another row: the code may have changed."""
    rows: dict[tuple[str, int], list[int]] = {}
    seen: Counter[tuple[str, int]] = Counter()
    for index, run in enumerate(runs):
        settings = checksum(_settings(run))
        rows.setdefault((settings, seen[settings, run.config.seed]), []).append(index)
        seen[settings, run.config.seed] += 1
    return list(rows.values())


def _shown(comparison: Comparison) -> tuple[str, dict[str, str]]:
    """The definition of the metrics that the table has, and the title of each figure."""
    definition = "released" if comparison["by"].startswith("released") else "paper"
    return definition, {f"{definition}.{m}": wording.TITLES[m] for m in METRICS} | {"top1": "top1"}


def table(comparison: Comparison) -> Table:
    rows, (definition, titles) = comparison["rows"], _shown(comparison)
    first, by = rows[0]["runs"][0], titles[comparison["by"]]
    lines, notes = [], []
    for row in rows:
        figures = [row["figures"][name] for name in titles]
        lines.append([row["name"], str(len(row["runs"])), *map(wording.describe_mean, figures)])
        lines.append(["  95% interval", "", *(wording.describe_interval(one["interval"]) for one in figures)])
        if settings := " ".join(f"{key}={_plain(value)}" for key, value in row["settings"].items()):
            notes.append(f"{row['name']}: {settings}.")
    for row in rows[1:]:
        test = row["against_first"]
        verdict = "They differ only by seed, so this is noise." * comparison["only_seeds"]
        notes.append(
            f"{row['name']} against {rows[0]['name']}: {by} {test['difference']:+z.1f} "
            f"({wording.describe_interval(test['interval'])}, p = {test['p']:.2g}). "
            + (verdict or _VERDICTS[test["verdict"]])
        )
    runs = [run for row in rows for run in row["runs"]]
    notes += [f"{run['name']}: {remark}" for run in runs for remark in wording.remarks(run)]
    thresholds = sorted({run["threshold"] for run in runs})
    caption = (
        f"{first['split']}: {first['queries']} queries, {first['strategy'].upper()}, "
        f"{wording.describe_groups(first)}, threshold {' or '.join(f'{one:g}' for one in thresholds)}. "
        f"Metrics: {definition}, in percent"
        + ("; mean ± standard deviation over seeds." if len(runs) > len(rows) else ".")
    )
    return Table(caption, [("", title) for title in ["Seeds", *titles.values()]], lines, notes)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _csv(comparison: Comparison) -> str:
    lines: list[list[Any]] = [
        ["row", "seeds", "figure", "mean", "std", "low", "high", "difference", "p", "verdict"]
    ]
    for row in comparison["rows"]:
        for name, figure in row["figures"].items():
            test = (name == comparison["by"] and row["against_first"]) or {}
            spread = figure["mean"], figure["std"], *figure["interval"]
            lines.append([row["name"], len(row["runs"]), name, *spread, *map(test.get, lines[0][-3:])])
    return comma_separated(lines)


def _write(comparison: Comparison, url: str) -> None:
    """Each kind of file begins with its mark, so that only an earlier table is replaced."""
    shown = table(comparison)
    mark, text = {
        "md": ("<!-- vog compare -->\n", shown.markdown()),
        "tex": ("% vog compare\n", shown.latex()),
        "csv": (_csv({"rows": []}), _csv(comparison)),
    }[url.lower().rpartition(".")[2]]
    if files.exists(url) and not files.read(url).startswith(mark.encode()):
        raise UserError(f"{url} exists and is not a table of `vog compare`. Give another --out.")
    files.write(url, (mark + text.removeprefix(mark)).encode(errors="replace"))
