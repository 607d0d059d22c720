"""The functions behind `vog train` and `vog eval`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from vog import files, locks, recipes
from vog.config import Config
from vog.data.node_copy import local_copy
from vog.data.plan import check_plan
from vog.data.store import Store
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.metrics import outcomes
from vog.evaluation.picks import Picks, write_predictions
from vog.evaluation.predict import Evaluation
from vog.files import Location
from vog.run import Run
from vog.training import trackers
from vog.training.card import write_card
from vog.training.checkpoint import prepare_run
from vog.training.interrupts import stop_requests
from vog.training.loop import Trainer


def _check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise UserError(f"--workers {workers} is not possible: give 1 or more, or leave it out.")


def train(
    config: Config,
    data: Location | Store,
    out: Location,
    workers: int | None = None,
    init_from: Location | None = None,
    until: int | None = None,
) -> dict[str, Any]:
    """Train into `out`, or resume what is there. Returns the best checkpoint's validation result.

    Without `workers` it runs in this process. `until` pauses it after that epoch.
    """
    _check_workers(workers)
    trackers.require(config.train.trackers)
    store = data if isinstance(data, Store) else Store(data)
    check_plan(config, store, workers or 1)
    if not len(store.rows("val")) and not init_from:  # a few corrected clips have none to spare
        raise UserError(
            f"{store.url} has no val query with a box to choose a checkpoint by. Add a val split."
        )
    with locks.writing(out):
        run = prepare_run(config, store, out, init_from)
        if workers:
            from vog.training.distributed import fit_on_workers

            result = fit_on_workers(run, store, workers, until)
        else:
            trainer = Trainer(run, local_copy(store) or store)
            with stop_requests() as stop:
                result = trainer.fit(until, stop)
        write_card(Run.open(out), result)
        return result


def open_evaluation(
    run: Location,
    data: Location | None = None,
    split: str = "val",
    overrides: Sequence[str] = (),
    groups: Location | None = None,
    target_first: bool = False,
) -> Evaluation:
    """`data` is by default the store that the run was trained on."""
    for override in overrides:
        if not override.startswith(("eval.", "train.precision=")):
            raise UserError(f"{override} cannot change a trained run. Only eval.* and train.precision can.")
        if groups and override.startswith(("eval.clips=", "eval.sampling=")):
            raise UserError(
                f"{override} cannot apply: the groups file names the clips. Leave one of them out."
            )
    opened = Run.open(run)
    opened.config = recipes.from_dict(asdict(opened.config), overrides)
    if data is None and not files.exists(opened.store_url):
        raise UserError(f"The run's store is no longer at {opened.store_url}. Name it with --data.")
    return Evaluation(
        opened,
        Store(data or opened.store_url),
        split,
        files.absolute(groups) if groups else None,
        target_first,
    )


def predict(evaluation: Evaluation, workers: int | None = None) -> Picks:
    """The picks of the run's best checkpoint."""
    _check_workers(workers)
    model = evaluation.run.load_model()  # with workers too, so that a bad checkpoint fails before Ray starts
    if workers:
        from vog.training.distributed import predict_on_workers

        return predict_on_workers(evaluation, workers)
    device = Device(evaluation.run.config.train.precision)
    return evaluation.predict(model.to(device.where), device)


def evaluate(
    run: Location,
    data: Location | None = None,
    split: str = "val",
    overrides: Sequence[str] = (),
    groups: Location | None = None,
    target_first: bool = False,
    workers: int | None = None,
    predictions: Location | None = None,
) -> dict[str, Any]:
    """Score a run's best checkpoint. `overrides` are `eval.key=value` settings."""
    return result_of(open_evaluation(run, data, split, overrides, groups, target_first), workers, predictions)


def result_of(evaluation: Evaluation, workers: int | None, predictions: Location | None) -> dict[str, Any]:
    picks, store = predict(evaluation, workers), evaluation.store
    if predictions:
        earned = outcomes(store, picks, evaluation.strategy, evaluation.threshold)
        write_predictions(store, picks, earned, files.absolute(predictions))
    return evaluation.score(picks)
