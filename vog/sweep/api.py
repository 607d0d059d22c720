"""The function behind `vog sweep`."""

from collections.abc import Mapping, Sequence
from typing import Any

from vog import documents, files
from vog.errors import UserError
from vog.runtime import ray_session
from vog.sweep import plots, tables
from vog.sweep.plan import make_plan
from vog.sweep.results import summarise
from vog.sweep.trials import Resources, run_trials

MARKER = ".vog-sweep"


def sweep(
    file: str,
    data: str | Mapping[str, str],
    out: str,
    overrides: Sequence[str] = (),
    finish_with: str | None = None,
    seeds: list[int] | None = None,
    resources: Resources | None = None,
) -> dict[str, Any]:
    """Run or resume a sweep in `out`, and write its table there. Sweeps that share `out` share their runs.

    `data` is a store, or several by name. The recipe `finish_with`, and then `overrides`, go over every row.
    """
    plan, resources = make_plan(file, data, out, overrides, finish_with, seeds), resources or Resources()
    present = files.listdir(plan.out)
    if present and MARKER not in present:
        raise UserError(f"{plan.out} holds files and is not a sweep's folder. Give a new or empty folder.")
    with ray_session():
        process = resources.of_process()
        files.write(files.join(plan.out, MARKER), b"`vog sweep` keeps its runs and tables here.\n")
        document = summarise(plan, run_trials(plan, resources), process)

    stem = files.join(plan.out, plan.name)
    for suffix, render in ("md", tables.markdown), ("tex", tables.latex), ("csv", tables.comma_separated):
        files.write(f"{stem}.{suffix}", render(document).encode())
    for name, picture in plots.pictures(document).items():
        files.write(f"{stem}-{name}.png", picture)
    documents.write_json(f"{stem}.json", document)
    return document
