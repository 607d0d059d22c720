"""Score a sweep from saved picks: choose on validation, and only then look at the test split."""

import math
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import ray

from vog import files, weights
from vog.asrl.published import published_row
from vog.data.gather import proposal_count
from vog.data.node_copy import local_copy
from vog.data.store import Store
from vog.errors import UserError
from vog.evaluation.metrics import FIGURES, nested, score_thresholds
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.evaluation.statistics import UNPAIRED, Tally, difference, summary, tallies
from vog.run import BEST, Run
from vog.sweep.plan import Cell, SweepPlan, Training, fingerprint
from vog.sweep.trials import explain, figure, is_fatal
from vog.training.api import predict


@dataclass
class Trial:
    """One seed of one cell."""

    cell: Cell
    training: Training
    epochs: int  # that it was trained for
    error: str | None
    metrics: dict[str, Any] | None = None  # on validation, as `vog eval` gives them
    threshold: float = 0.0  # the cell's, or without `thresholds` the run's own
    curve: list[float] = field(default_factory=list)  # the figure to choose by, at each threshold

    @property
    def status(self) -> str:
        if self.error:
            return "failed"
        return "finished" if self.epochs == self.training.config.train.epochs else "stopped"

    def evaluation(self, split: str, store: Store | None = None) -> Evaluation:
        run = Run.open(self.training.url)
        run.config = replace(run.config, eval=self.cell.config.eval)
        return Evaluation(run, store or self.cell.eval_store, split)

    @cached_property
    def _checkpoint(self) -> str:
        return weights.stamp(files.join(self.training.url, BEST))

    def picks_url(self, split: str) -> str:
        config = self.cell.config
        how = replace(config.eval, threshold=None, strategy=config.eval.strategy or config.data.strategy)
        name = fingerprint(asdict(how), self.cell.eval_store.id, self._checkpoint)
        return files.join(files.subfolder(self.training.url, "picks"), f"{split}-{name}.npz")


def _save_picks(trial: Trial, split: str) -> None:
    picks = predict(trial.evaluation(split, local_copy(trial.cell.eval_store)))
    picks.save(trial.picks_url(split))


def _predict(trials: list[Trial], split: str, resources: dict[str, float]) -> None:
    """Save the picks that are not there yet, in parallel. A trial for which that fails has failed."""
    task = ray.remote(num_cpus=resources["CPU"], num_gpus=resources["GPU"], max_calls=0)(_save_picks)
    wanted = {trial.picks_url(split): trial for trial in trials if not trial.error}
    started = {url: task.remote(trial, split) for url, trial in wanted.items() if not files.exists(url)}
    for trial in trials:
        if not trial.error and trial.picks_url(split) in started:
            try:
                ray.get(started[trial.picks_url(split)])
            except ray.exceptions.RayError as error:
                if is_fatal(error):
                    raise
                trial.error = explain(error)


def summarise(plan: SweepPlan, failures: dict[str, str], resources: dict[str, float]) -> dict[str, Any]:
    """The sweep's JSON document, from which its tables and plots are made."""
    spec = plan.spec
    epochs = {training.url: len(training.history()) for training in plan.trainings}
    by_cell = [
        [Trial(cell, t, epochs[t.url], failures.get(t.url)) for t in cell.trainings] for cell in plan.cells
    ]
    trials = [trial for seeds in by_cell for trial in seeds]
    _predict(trials, "val", resources)
    if all(trial.error for trial in trials):
        raise UserError(f"Every trial failed. The first: {trials[0].error}")
    cells = [_validate(plan, seeds) for seeds in by_cell]

    finished, merits = {}, {}
    for row in range(len(plan.rows)):
        own = slice(row * len(plan.columns), (row + 1) * len(plan.columns))
        if all(cell["status"] == "finished" for cell in cells[own]):
            merits[row] = np.mean([cell["val"][spec.choose_by]["mean"] for cell in cells[own]])
            finished[row] = _over_columns([_tallies(seeds, "val")[spec.choose_by] for seeds in by_cell[own]])
    winner = max(merits, key=merits.__getitem__, default=None)

    tested = [
        index
        for index, cell in enumerate(plan.cells)
        if (spec.split == "test" or cell.row == winner) and len(cell.eval_store.rows("test"))
    ]
    _predict([trial for index in tested for trial in by_cell[index]], "test", resources)
    for index in tested:
        cells[index]["test"] = _statistics(by_cell[index], "test")
        cells[index]["status"] = _status(by_cell[index])

    stores = [cell.eval_store for cell in plan.cells]
    return {
        "name": plan.name,
        "title": spec.title or plan.name,
        "split": spec.split,
        "shown": "released" if all(cell.config.released for cell in plan.cells) else "paper",
        "choose_by": spec.choose_by,
        "seeds": spec.seeds,
        "thresholds": spec.thresholds,
        "features": sorted({str(store.layout.extractor["name"]) for store in stores}),
        "skipped": {store.url: store.notes.get("skipped", {}) for store in stores},
        "rows": [row.name for row in plan.rows],
        "columns": [{"name": column.name, "metrics": column.metrics} for column in plan.columns],
        "cells": cells,
        "trials": [_record(plan, trial) for trial in trials],
        "notes": plan.notes,
        "best": None if winner is None else _best(plan, cells[winner * len(plan.columns)], finished),
    }


def _status(seeds: list[Trial]) -> str:
    return min((trial.status for trial in seeds), key=["failed", "stopped", "finished"].index)


def _validate(plan: SweepPlan, seeds: list[Trial]) -> dict[str, Any]:
    """A cell's record, at the threshold that is best on average over its seeds."""
    spec, cell = plan.spec, seeds[0].cell
    scored = [trial for trial in seeds if not trial.error]
    for trial in scored:
        evaluation, picks = trial.evaluation("val"), Picks.load(trial.picks_url("val"))
        trial.metrics = evaluation.score(picks)
        trial.threshold = evaluation.threshold
        thresholds = spec.thresholds or [trial.threshold]
        results = score_thresholds(cell.eval_store, picks, evaluation.strategy, thresholds)
        trial.curve = [figure(result, spec.choose_by) for result in results]
    curve = np.mean([trial.curve for trial in scored], 0).tolist() if scored else []
    for trial in scored:
        trial.threshold = spec.thresholds[np.argmax(curve)] if spec.thresholds else trial.threshold
    return {
        "row": cell.row,
        "column": cell.column,
        "label": plan.label(cell),
        "settings": cell.settings,
        "config": asdict(cell.config),
        "stores": [cell.store.url, cell.eval_store.url],  # to train on, and to score on
        "status": _status(seeds),
        "threshold": scored[0].threshold if scored else None,
        "curve": curve,
        "val": _statistics(seeds, "val"),
        "test": None,
        "published": _published(cell, spec.split),
    }


def _tallies(seeds: list[Trial], split: str) -> dict[str, Tally]:
    """Each figure of a cell, over those of its seeds that did not fail."""
    store, config = seeds[0].cell.eval_store, seeds[0].cell.config
    strategy = config.eval.strategy or config.data.strategy
    runs = [
        tallies(store, Picks.load(t.picks_url(split)), strategy, t.threshold) for t in seeds if not t.error
    ]
    return {name: Tally.of_seeds([run[name] for run in runs]) for name in FIGURES} if runs else {}


def _statistics(seeds: list[Trial], split: str) -> dict[str, Any] | None:
    return {name: summary(tally) for name, tally in _tallies(seeds, split).items()} or None


def _over_columns(cells: list[Tally]) -> Tally | None:
    """A row's mean, if all its cells are of the same queries."""
    if len({cell.queries for cell in cells}) > 1:
        return None
    return replace(cells[0], earned=np.mean([cell.earned for cell in cells], 0))


def _published(cell: Cell, split: str) -> dict[str, Any] | None:
    config, how = cell.config, cell.config.eval
    trained = proposal_count(cell.store.layout, config.data.proposals)
    strategy, proposals = how.strategy or config.data.strategy, how.proposals or config.data.proposals
    return published_row(
        config, cell.eval_store, strategy, split, how.clips, how.sampling, proposals, trained
    )


def _record(plan: SweepPlan, trial: Trial) -> dict[str, Any]:
    return {
        "label": plan.label(trial.cell),
        "settings": trial.cell.settings,
        "config": asdict(replace(trial.cell.config, seed=trial.training.config.seed)),
        "run": trial.training.url,
        "status": trial.status,
        "epochs": trial.epochs,
        "error": trial.error,
        "metrics": trial.metrics,
    }


def _best(plan: SweepPlan, cell: dict[str, Any], finished: dict[int, Tally | None]) -> dict[str, Any]:
    """The best row, by its first cell, with the test of its lead over each other row that `finished`."""

    def means(split: str) -> dict[str, Any] | None:
        return cell[split] and nested({name: figures["mean"] for name, figures in cell[split].items()})

    # Any row could have come first, so every pair of rows counts as a comparison.
    pairs, best = math.comb(len(finished), 2), finished[cell["row"]]
    return {key: cell[key] for key in ("settings", "config", "threshold")} | {
        "label": plan.rows[cell["row"]].name,
        "runs": [training.url for training in plan.cells[cell["row"] * len(plan.columns)].trainings],
        "metrics": means("val"),
        "test": means("test"),
        "leads": [
            {"over": plan.rows[row].name} | (difference(other, best, pairs) if best and other else UNPAIRED)
            for row, other in finished.items()
            if row != cell["row"]
        ],
    }
