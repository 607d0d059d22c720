"""Train a sweep's runs under Ray Tune.

The run folders are the only state: Tune's own is thrown away, and a rerun asks them what is left to do.
A trial trains from one ASHA rung to the next and returns, so that it holds nothing when it is stopped.
"""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict, dataclass
from functools import reduce
from operator import getitem
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, cast

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from vog import documents, files, locks, runtime
from vog.data.store import Store
from vog.errors import UserError
from vog.formats import Damaged
from vog.resources import max_gpus, plan_workers
from vog.run import BEST, LAST, Run
from vog.sweep.plan import SweepPlan, Training, fingerprint
from vog.training.api import train

RESTARTS = 3  # of a trial whose process or node is lost
_TUNE_ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # or a tracker's local files would go with Tune's scratch folder
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each run has its own metrics and TensorBoard events
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would look like the end of the sweep
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a failed trial has no figure for ASHA
}


@dataclass
class Resources:
    """What one trial gets."""

    cpus: float = 1
    gpus: float | None = None  # one, if the cluster has any
    workers: int | None = None  # of Ray Train, which then plans their resources
    parallel: int | None = None  # trials at a time; as many as fit

    def __post_init__(self) -> None:
        for flag, value in vars(self).items():
            if value is not None and not (0 < value < 1e6 or (flag, value) == ("gpus", 0)):
                raise UserError(f"--{flag} {value:g} is not possible: it must be above 0.")
        if self.workers and (self.cpus, self.gpus) != (1, None):
            raise UserError(
                "--workers gives each worker a CPU and a GPU of its own. Leave out --cpus and --gpus."
            )
        if any(value and value > 1 and value % 1 for value in (self.cpus, self.gpus)) or (self.gpus or 0) > 1:
            raise UserError(
                "--cpus must be a fraction or a whole number, and --gpus at most 1. For more, use --workers."
            )

    def of_process(self) -> dict[str, float]:
        """For a process that trains or evaluates alone."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = (
            float(any("GPU" in node for node in nodes) or max_gpus() > 0) if self.gpus is None else self.gpus
        )
        if not max_gpus() and not any(
            node.get("CPU", 0) >= self.cpus and node.get("GPU", 0) >= gpus for node in nodes
        ):
            raise UserError(
                f"No node has a trial's {self.cpus:g} CPUs and {gpus:g} GPUs. Lower --cpus or --gpus, or "
                "set VOG_MAX_GPUS if the cluster autoscales."
            )
        return {"CPU": self.cpus, "GPU": gpus}

    def of_trial(self) -> tuple[dict[str, float], int | None]:
        """What Tune reserves for a trial, and how many it may start."""
        if not self.workers:
            return self.of_process(), self.parallel
        # The trial only waits for its workers. If it held a CPU, Ray Data might get none.
        worker = cast(dict[str, float], plan_workers(self.workers).resources_per_worker)
        total = ray.cluster_resources()
        total |= {"CPU": total.get("CPU", 0) - 1}
        fit = max_gpus() // self.workers or min(
            total.get(name, 0) // (need * self.workers) for name, need in worker.items()
        )
        return {"memory": 2**20}, int(min(max(1, fit), self.parallel or fit or 1))


def figure(result: dict[str, Any], name: str) -> float:
    return reduce(getitem, name.split("."), result)  # type: ignore[arg-type,return-value]


def explain(error: BaseException) -> str:
    cause = runtime.user_error(error)
    return str(cause or f"{type(error).__name__}: {' '.join(str(error).strip().splitlines()[-1:])}")


class _StoreChanged(UserError):
    pass


def is_fatal(error: BaseException) -> bool:
    """Whether the fault is not the trial's own, so that no table may be made without that trial."""
    return isinstance(runtime.user_error(error), files.StorageError | Damaged | locks.Busy | _StoreChanged)


def _rungs(plan: SweepPlan, epochs: int) -> list[int]:
    """The epochs after which a trial reports."""
    asha = plan.spec.asha
    early = [asha.grace * asha.reduction**k for k in range(epochs.bit_length())] if asha else []
    return [*(epoch for epoch in early if epoch < epochs), epochs]


def _report(history: list[dict[str, Any]], epoch: int, choose_by: str) -> dict[str, Any]:
    return {
        "epoch": epoch,
        "merit": max((figure(one, choose_by) for one in history[:epoch] if one), default=0),
    }


def _advance(training: Training, epoch: int, workers: int | None) -> None:
    if (done := len(training.history())) >= epoch:
        return
    if (store := Store(training.store_url)).id != training.store_id:
        raise _StoreChanged(f"{store.url} was changed while the sweep ran. Run the command again.")
    with locks.writing(training.url), redirect_stderr(io.StringIO()):  # many progress bars tell nothing
        if not done and _lost_its_best(training):
            files.remove(files.join(training.url, LAST))
        train(training.config, store, training.url, workers, until=epoch)


def _lost_its_best(training: Training) -> bool:
    present = files.listdir(training.url)
    return LAST in present and BEST not in present and bool(Run.open(training.url).validations)


class _Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], work: list[tuple]) -> None:  # type: ignore[override]
        self.work = work
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.training, rungs, self.choose_by, self.workers = self.work[new_config["index"]]
        self.rungs = list(rungs)
        return True

    def step(self) -> dict[str, Any]:
        training, epoch = self.training, self.rungs.pop(0)
        try:
            _advance(training, epoch, self.workers)
            return _report(training.history(), epoch, self.choose_by) | {"done": not self.rungs}
        except Exception as error:  # another attempt would end the same way
            return {"failure": explain(error), "fatal": is_fatal(error), "done": True}


class _Outcomes(tune.Callback):
    """Tells of each trial as it ends, and keeps ASHA's verdicts, since no run folder shows them."""

    def __init__(self, plan: SweepPlan, waiting: list[Training], stopped: list[str], record: str) -> None:
        self.waiting, self.stopped, self.record = waiting, stopped, record
        self.choose_by, self.ended = plan.spec.choose_by, 0
        self.labels = {
            t.url: f"{plan.label(cell)}, seed {t.config.seed}"
            for cell in plan.cells[::-1]
            for t in cell.trainings
        }
        self.failures: dict[str, str] = {}
        self.fatal: list[str] = []

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        training, result = self.waiting[trial.config["index"]], trial.last_result
        if "failure" in result:
            self.fatal += [result["failure"]] * result["fatal"]
            return self._failed(training, result["failure"])
        outcome = f"{self.choose_by} {result['merit']:.2f}"
        if result["epoch"] < training.config.train.epochs:
            self.stopped.append(_name(training))
            documents.write_json(self.record, self.stopped)
            outcome += f", stopped after epoch {result['epoch']}"
        self._tell(training, outcome)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._failed(self.waiting[trial.config["index"]], f"Its process was lost {RESTARTS + 1} times.")

    def _failed(self, training: Training, cause: str) -> None:
        self.failures[training.url] = cause
        self._tell(training, f"failed. {cause}")

    def _tell(self, training: Training, outcome: str) -> None:
        self.ended += 1
        print(f"[{self.ended}/{len(self.waiting)}] {self.labels[training.url]}: {outcome}", file=sys.stderr)


def _name(training: Training) -> str:
    return training.url.rpartition("/")[2]


def _scheduler(plan: SweepPlan, ended: list[Training]) -> ASHAScheduler | None:
    """ASHA, told of the trials that ended in earlier runs so that it judges the rest against them."""
    if not (asha := plan.spec.asha):
        return None
    longest = max(asha.grace, *(training.config.train.epochs for training in plan.trainings))
    scheduler: Any = ASHAScheduler("epoch", "merit", "max", longest, asha.grace, asha.reduction)
    for training in ended:
        trial, history = SimpleNamespace(trial_id=training.url), training.history()
        scheduler.on_trial_add(None, trial)
        for epoch in _rungs(plan, len(history)):
            scheduler.on_trial_result(None, trial, _report(history, epoch, plan.spec.choose_by))
    return scheduler


def run_trials(plan: SweepPlan, resources: Resources) -> dict[str, str]:
    """Train what is neither finished nor stopped. Returns why each failed run failed, by its URL."""
    rules = plan.spec.asha and asdict(plan.spec.asha), plan.spec.choose_by
    name = fingerprint(rules, list(map(_name, plan.trainings)))
    record = files.join(files.subfolder(plan.out, "stopped"), f"{name}.json")
    stopped = documents.read_json(record) if files.exists(record) else []
    ended: list[Training] = []
    waiting: list[Training] = []
    for training in plan.trainings:
        epochs = len(training.history())
        is_over = epochs == training.config.train.epochs or (epochs and _name(training) in stopped)
        (ended if is_over else waiting).append(training)
    print(f"{len(waiting)} of {len(plan.trainings)} runs are left to train.", file=sys.stderr)
    if not waiting:
        return {}

    reserved, parallel = resources.of_trial()
    work = [(t, _rungs(plan, t.config.train.epochs), plan.spec.choose_by, resources.workers) for t in waiting]
    outcomes = _Outcomes(plan, waiting, stopped, record)
    with (
        TemporaryDirectory() as scratch,
        runtime.environment(_TUNE_ENVIRONMENT),
        redirect_stdout(io.StringIO()),  # Tune's banner points to the scratch folder
    ):
        tune.Tuner(
            tune.with_resources(
                tune.with_parameters(_Trial, work=work), tune.PlacementGroupFactory([reserved])
            ),
            param_space={"index": tune.grid_search(range(len(work)))},
            tune_config=tune.TuneConfig(
                scheduler=_scheduler(plan, ended), max_concurrent_trials=parallel, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[outcomes],
                failure_config=tune.FailureConfig(RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if outcomes.fatal:
        raise UserError(outcomes.fatal[0])
    return outcomes.failures
