"""Run the training loop, or an evaluation, on the workers of Ray Train."""

import os
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ray
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device

from vog import runtime
from vog.data.node_copy import local_copy
from vog.data.store import Store
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.resources import is_private, plan_workers
from vog.run import Run
from vog.team import Team
from vog.training.loop import Trainer
from vog.training.stream import sample_with_ray

Result = TypeVar("Result")
MAX_FAILURES = 10  # of workers or nodes


def _on_workers(work: Callable[[Team], Result], workers: int) -> Result:
    """Every worker calls `work`. Returns the first one's result."""
    with runtime.ray_session(), TemporaryDirectory() as scratch:
        # On a private Ray the workers have the machine to themselves, whatever they reserved.
        threads = max(1, torch.get_num_threads() // workers) if is_private() else None

        def worker() -> Result | UserError:
            os.environ.update(runtime.WORKER_ENVIRONMENT)
            runtime.quiet_data()
            if threads:
                torch.set_num_threads(threads)
            try:
                return work(Team.join())
            except UserError as error:
                return error  # another attempt would end the same way

        config = ray.train.RunConfig(
            storage_path=scratch, failure_config=ray.train.FailureConfig(MAX_FAILURES)
        )
        result = (
            TorchTrainer(worker, scaling_config=plan_workers(workers), run_config=config).fit().return_value
        )
    if isinstance(result, UserError):
        raise result
    return result  # type: ignore[return-value]


def fit_on_workers(run: Run, store: Store, workers: int, until: int | None) -> dict[str, Any]:
    def work(team: Team) -> dict[str, Any]:
        wanted = run.config.data.gather
        local = None if wanted == "stream" else local_copy(store)
        source = partial(sample_with_ray, gathers=local is None and wanted != "worker")
        device = Device(run.config.train.precision, get_device())
        return Trainer(run, local or store, device, team, source).fit(until)

    return _on_workers(work, workers)


def predict_on_workers(evaluation: Evaluation, workers: int) -> Picks:
    def work(team: Team) -> Picks:
        device = Device(evaluation.run.config.train.precision, get_device())
        return evaluation.predict(evaluation.run.load_model().to(device.where), device, team)

    return _on_workers(work, workers)
