"""A sweep's table in the paper's layout, as text, Markdown, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

TITLES = {"acc": "Acc", "vacc": "VAcc", "cons": "Cons", "sacc": "SAcc", "top1": "top1"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}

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
    if not statistics:
        return "failed"
    spread = "" if statistics["std"] is None else f" ± {statistics['std']:.1f}"
    return f"{statistics['mean']:.1f}{spread}{'' if cell['status'] == 'finished' else '*'}"


def _grid(sweep: Sweep) -> list[list[str]]:
    """The header, and for each row its figures, their intervals, and what else there is to say."""
    titles = [
        f"{column['name']} {TITLES[m]}".strip() for column in sweep["columns"] for m in column["metrics"]
    ]
    lines = [["", *titles]]
    for row, name in enumerate(sweep["rows"]):
        entries = list(_entries(sweep, row))
        lines.append([name, *(_mean(cell, statistics) for cell, _, statistics, _ in entries)])
        details = {
            "95% interval": [
                "{:.1f} to {:.1f}".format(*s["interval"]) if s else "" for _, _, s, _ in entries
            ],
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
    return (
        f"{sweep['title']}. Features: {', '.join(sweep['features'])}. Split: {sweep['split']}. "
        f"Metrics: {sweep['shown']}, in percent. {spread}; intervals resample videos."
    )


def _notes(sweep: Sweep) -> list[str]:
    notes = []
    for trial in sweep["trials"]:
        who = f"* {trial['label']}, seed {trial['config']['seed']}"
        if trial["status"] == "failed":
            notes.append(f"{who} failed and is left out: {trial['error']}")
        elif trial["status"] == "stopped":
            notes.append(f"{who} was stopped by ASHA after epoch {trial['epochs']}, and is not ranked.")
    for url, skipped in sweep["skipped"].items():
        notes += [f"Left out of {url}: {count} ({why})." for why, count in skipped.items() if count]
    if not (best := sweep["best"]):
        return [*notes, "No row finished with every seed, so none is the best."]
    if len(sweep["columns"]) > 1:
        return [*notes, f"Best by validation {sweep['choose_by']}, over all columns: {best['label']}."]
    notes.append(
        f"Best by validation {sweep['choose_by']}: {best['label']}, at threshold {best['threshold']:g}."
    )
    if best["test"]:
        figures = ", ".join(
            f"{TITLES[name]} {value:.1f}" for name, value in best["test"][sweep["shown"]].items()
        )
        notes[-1] += f" On test: {figures}."
    return notes


def text(sweep: Sweep) -> str:
    grid = _grid(sweep)
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, values, widths)]) for name, *values in grid]
    return "\n".join([_caption(sweep), "", *lines, "", *_notes(sweep)])


def markdown(sweep: Sweep) -> str:
    def escape(words: str) -> str:
        return re.sub(r"([\\`*_<>\[\]|&$#~!])", r"\\\1", " ".join(words.split()))

    header, *body = (
        [("&emsp;" if name.startswith(" ") else "") + escape(name), *map(escape, values)]
        for name, *values in _grid(sweep)
    )
    rule = ["---", *["---:"] * (len(header) - 1)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])
    return "\n\n".join([escape(_caption(sweep)), table, *map(escape, _notes(sweep))]) + "\n"


def latex(sweep: Sweep) -> str:
    def escape(words: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in " ".join(words.split()))

    columns, (_, *body) = sweep["columns"], _grid(sweep)
    spans = [
        rf"\multicolumn{{{len(column['metrics'])}}}{{c}}{{{escape(column['name'])}}}" for column in columns
    ]
    titles = [TITLES[metric] for column in columns for metric in column["metrics"]]
    header = [["", *spans], ["", *titles]] if any(column["name"] for column in columns) else [["", *titles]]
    rows = [
        [(r"\quad " if name.startswith(" ") else "") + escape(name), *map(escape, values)]
        for name, *values in body
    ]
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\begin{{tabular}}{{l{'r' * len(titles)}}}",
        r"\hline",
        *(" & ".join(line) + r" \\" for line in header),
        r"\hline",
        *(" & ".join(line) + r" \\" for line in rows),
        r"\hline",
        r"\end{tabular}",
        rf"\caption{{{escape(' '.join([_caption(sweep), *_notes(sweep)]))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(sweep: Sweep) -> str:
    """A line for each figure of the table, unrounded."""

    def inert(words: str) -> str:
        return re.sub(r"^(?=[=+@-])", "'", words)  # a spreadsheet would run it as a formula

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(
        [
            "row",
            "column",
            "split",
            "definition",
            "metric",
            "status",
            "threshold",
            "mean",
            "std",
            "low",
            "high",
            "published",
        ]
    )
    for row, name in enumerate(sweep["rows"]):
        for cell, metric, s, published in _entries(sweep, row):
            names = inert(name), inert(sweep["columns"][cell["column"]]["name"])
            figures = [s["mean"], s["std"], *s["interval"]] if s else [None] * 4
            writer.writerow(
                [
                    *names,
                    sweep["split"],
                    sweep["shown"],
                    metric,
                    cell["status"],
                    cell["threshold"],
                    *figures,
                    published,
                ]
            )
    return buffer.getvalue()
