"""The function behind `vog sweep`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from vog import documents, files, folders, locks
from vog.files import Location
from vog.runtime import ray_session
from vog.sweep import plots, tables
from vog.sweep.plan import SweepPlan, make_plan
from vog.sweep.results import summarise
from vog.sweep.trials import Resources, run_trials


def sweep(
    file: Location,
    data: Location | Mapping[str, Location],
    out: Location,
    overrides: Sequence[str] = (),
    finish_with: Location | None = None,
    seeds: list[int] | None = None,
    resources: Resources | None = None,
) -> dict[str, Any]:
    """Run or resume a sweep in `out`, and write its table there. Sweeps that share `out` share their runs.

    `data` is a store, or several by name. The recipe `finish_with`, and then `overrides`, go over every row.
    """
    resources = resources or Resources()
    with locks.writing(out):
        plan = make_plan(file, data, out, overrides, finish_with, seeds)
        folders.claim(plan.out, "sweep")
        with ray_session():
            process = resources.of_process()
            document = summarise(plan, run_trials(plan, resources), process)
        _write(plan, document)
    return document


def _write(plan: SweepPlan, document: dict[str, Any]) -> None:
    """These files replace all that a sweep of this name wrote before."""
    table, name = tables.table(document), plan.name
    texts = {".md": table.markdown(), ".tex": table.latex(), ".csv": tables.csv(document)}
    pictures = {f"-{kind}.png": picture for kind, picture in plots.pictures(document).items()}
    earlier = re.escape(name) + r"(\.(md|tex|csv|json)|-(heads|thresholds)\.png)"
    with folders.committing(plan.out, "sweep", last=f"{name}.json", part=name, unlisted=earlier) as draft:
        for ending, data in ({end: text.encode() for end, text in texts.items()} | pictures).items():
            files.write(files.join(draft, name + ending), data)
        documents.write_json(files.join(draft, f"{name}.json"), document)
