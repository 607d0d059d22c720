"""A sweep's table, in the paper's layout."""

from collections.abc import Iterator
from typing import Any

from vog.evaluation import wording
from vog.evaluation.statistics import CANNOT_TELL, REAL, THESE_RUNS
from vog.tables import Table, comma_separated

TITLES = wording.TITLES | {"top1": "top1"}
_NAMED = 6  # rows in one sentence
_LEADS = {
    REAL: "Its lead is real over {}.",
    THESE_RUNS: "Its run leads that of {}, but one seed cannot tell whether the settings are the cause.",
    CANNOT_TELL: "These results cannot tell it from {}.",
}

Sweep = dict[str, Any]  # the document of `vog.sweep.results.summarise`


def _entries(sweep: Sweep, row: int) -> Iterator[tuple[dict, str, dict | None, float | None]]:
    """Across a row: the cell, the metric, its statistics and its published figure."""
    width = len(sweep["columns"])
    for cell, column in zip(sweep["cells"][row * width : (row + 1) * width], sweep["columns"], strict=True):
        for metric in column["metrics"]:
            figures, name = cell[sweep["split"]], metric if metric == "top1" else f"{sweep['shown']}.{metric}"
            # The authors' tables come from their evaluator, so only `released` compares with them.
            published = (cell["published"] or {}).get(metric) if sweep["shown"] == "released" else None
            yield cell, metric, figures and figures[name], published


def _mean(cell: dict, statistics: dict | None) -> str:
    return (
        wording.describe_mean(statistics) + "*" * (cell["status"] != "finished") if statistics else "failed"
    )


def _rows(sweep: Sweep) -> list[list[str]]:
    """For each row its figures, their intervals, and what else there is to say."""
    lines = []
    for row, name in enumerate(sweep["rows"]):
        entries = list(_entries(sweep, row))
        lines.append([name, *(_mean(cell, statistics) for cell, _, statistics, _ in entries)])
        details = {
            "95% interval": [wording.describe_interval(s["interval"]) if s else "" for _, _, s, _ in entries],
            "threshold": [
                f"{c['threshold']:g}" if s and sweep["thresholds"] else "" for c, _, s, _ in entries
            ],
            "published": ["" if figure is None else f"{figure:g}" for *_, figure in entries],
        }
        lines += [[f"  {title}", *values] for title, values in details.items() if any(values)]
    return lines


def _caption(sweep: Sweep) -> str:
    seeds = len(sweep["seeds"])
    spread = f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else "One seed"
    over = "seeds and videos" if seeds > 1 else "videos only"
    return (
        f"{sweep['title']}. Features: {', '.join(sweep['features'])}. Split: {sweep['split']}. "
        f"Metrics: {sweep['shown']}, in percent. {spread}; intervals are over {over}."
    )


def _notes(sweep: Sweep) -> list[str]:
    notes = list(sweep["notes"])
    for trial in sweep["trials"]:
        who = f"* {trial['label']}, seed {trial['config']['seed']}"
        if trial["status"] == "failed":
            notes.append(f"{who} failed and is left out: {trial['error']}")
        elif trial["status"] == "stopped":
            notes.append(f"{who} was stopped by ASHA after epoch {trial['epochs']}, and is not ranked.")
        elif result := trial["metrics"]:
            notes += result["remarks"]
            if list(result["group_sizes"]) != [str(result["clips"])]:
                notes.append(
                    f"Too few clips fill the groups: validation has {wording.describe_groups(result)}."
                )
    notes = list(dict.fromkeys(notes))
    for url, skipped in sweep["skipped"].items():
        notes += [f"Left out of {url}: {count} ({why})." for why, count in skipped.items() if count]
    if not (best := sweep["best"]):
        return [*notes, "No row finished with every seed, so none is the best."]
    if len(sweep["columns"]) > 1:
        return [
            *notes,
            f"Best by validation {sweep['choose_by']}, over all columns: {best['label']}.",
            *_leads(best),
        ]
    notes.append(
        f"Best by validation {sweep['choose_by']}: {best['label']}, at threshold {best['threshold']:g}."
    )
    if best["test"]:
        figures = ", ".join(
            f"{TITLES[name]} {value:.1f}" for name, value in best["test"][sweep["shown"]].items()
        )
        notes[-1] += f" On test: {figures}."
    return [*notes, *_leads(best)]


def _leads(best: dict[str, Any]) -> Iterator[str]:
    for verdict, sentence in _LEADS.items():
        if names := [lead["over"] for lead in best["leads"] if lead["verdict"] == verdict]:
            more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
            yield sentence.format("; ".join(names[:_NAMED]) + more)


def table(sweep: Sweep) -> Table:
    columns = [
        (column["name"], TITLES[metric]) for column in sweep["columns"] for metric in column["metrics"]
    ]
    return Table(_caption(sweep), columns, _rows(sweep), _notes(sweep))


def csv(sweep: Sweep) -> str:
    """A line for each figure of the table, unrounded."""
    header = "row column split definition metric status threshold mean std low high published"
    lines: list[list[Any]] = [header.split()]
    for row, name in enumerate(sweep["rows"]):
        for cell, metric, s, published in _entries(sweep, row):
            what = name, sweep["columns"][cell["column"]]["name"], sweep["split"], sweep["shown"], metric
            figures = [s["mean"], s["std"], *s["interval"]] if s else [None] * 4
            lines.append([*what, cell["status"], cell["threshold"], *figures, published])
    return comma_separated(lines)
