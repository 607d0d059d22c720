"""Run the training loop, or an evaluation, on the workers of Ray Train.

The loop checkpoints to the run's folder and resumes from it, so Ray Train only has to start it again.
"""

import os
import socket
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ray
import torch
from ray.train.torch import get_device
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.failure_handling import DefaultFailurePolicy, FailureDecision
from ray.train.v2.api.config import FailureConfig, RunConfig
from ray.train.v2.api.exceptions import ControllerError
from ray.train.v2.torch.torch_trainer import TorchTrainer

from vog import files, runtime
from vog.data.node_copy import local_copy
from vog.data.store import Store
from vog.device import Device
from vog.errors import UserError
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.resources import is_private, plan_workers
from vog.run import Run
from vog.team import Team
from vog.training.channel import Channel, open_channel
from vog.training.interrupts import stop_requests
from vog.training.loop import Trainer
from vog.training.stream import sample_with_ray

Result = TypeVar("Result")
MAX_FAILURES = 10  # of workers or nodes


class _Restarts(DefaultFailurePolicy):
    """Say why the workers start again. After a user's mistake they do not: it would only recur."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(FailureConfig(MAX_FAILURES))
        self.channel = channel

    def make_decision(self, training_failed_error: Any) -> FailureDecision:
        error = training_failed_error
        decision = FailureDecision.RAISE if runtime.user_error(error) else super().make_decision(error)
        if decision == FailureDecision.RETRY:
            if isinstance(error, ControllerError):
                self.channel.write(
                    "\nWaiting for nodes with room for all workers. `ray status` shows them.\n"
                )
            else:
                cause = str(error).strip().splitlines()[-1]
                self.channel.write(f"\nA worker failed, so all restart from the last checkpoint: {cause}\n")
        return decision


class _RayTrainer(TorchTrainer):
    channel: Channel

    def _initialize_and_run_controller(self, **settings: Any) -> Any:
        # The cleaner needs the dashboard. Ray frees the placement group anyway when the driver ends.
        callbacks = [c for c in settings["callbacks"] if not isinstance(c, PlacementGroupCleanerCallback)]
        ours = {"callbacks": callbacks, "failure_policy": _Restarts(self.channel)}
        return super()._initialize_and_run_controller(**settings | ours)

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's own would end the workers without a checkpoint."""


def _on_workers(work: Callable[[Team], Result], workers: int, urls: list[str], channel: Channel) -> Result:
    """Every worker calls `work`, which reads `urls`. Returns the first one's result."""
    # On a private Ray the workers have the machine to themselves, whatever they reserved.
    threads = max(1, torch.get_num_threads() // workers) if is_private() else None
    shared = ray.put(work)  # unpickling it opens the store, so that must follow the check

    def worker() -> Result:
        os.environ.update(runtime.WORKER_ENVIRONMENT)
        runtime.quiet_data()
        if threads:
            torch.set_num_threads(threads)
        for url in urls:
            if not files.exists(url):
                raise UserError(
                    f"The node {socket.gethostname()} cannot see {url}. Give an s3:// URL, or a path that "
                    "all nodes share."
                )
        team = Team.join()
        with redirect_stderr(channel) if team.leads else nullcontext():  # type: ignore[type-var]
            return ray.get(shared)(team)

    # Only Ray Train's controller, on this node, uses its storage.
    with TemporaryDirectory() as scratch:
        settings = RunConfig(storage_path=scratch)
        trainer = _RayTrainer(worker, scaling_config=plan_workers(workers), run_config=settings)  # type: ignore[arg-type]
        trainer.channel = channel
        return trainer.fit().return_value  # type: ignore[attr-defined]


def fit_on_workers(run: Run, store: Store, workers: int, until: int | None) -> dict[str, Any]:
    def work(team: Team) -> dict[str, Any] | None:
        wanted = run.config.data.gather
        local = None if wanted == "stream" else local_copy(store)
        source = partial(sample_with_ray, gathers=local is None and wanted != "worker")
        trainer = Trainer(run, local or store, Device(run.config.train.precision, get_device()), team, source)
        try:
            return trainer.fit(until, lambda: team.leads and channel.stop_requested())
        except KeyboardInterrupt:
            return None

    # In this order, since Ray sets its own SIGTERM handler as it starts.
    with runtime.ray_session(), stop_requests() as stop, open_channel(stop) as channel:
        result = _on_workers(work, workers, [run.url, store.url], channel)
    if result is None:
        raise KeyboardInterrupt
    return result


def predict_on_workers(evaluation: Evaluation, workers: int) -> Picks:
    def work(team: Team) -> Picks:
        device = Device(evaluation.run.config.train.precision, get_device())
        return evaluation.predict(evaluation.run.load_model().to(device.where), device, team)

    with runtime.ray_session(), open_channel(lambda: False) as channel:
        return _on_workers(work, workers, [evaluation.run.url, evaluation.store.url], channel)
