"""Run the training loop, or an evaluation, on the workers of Ray Train.

The loop checkpoints to the run's folder and resumes from it, so Ray Train only has to start it again.
"""

import os
import socket
import uuid
from collections.abc import Callable
from contextlib import nullcontext, redirect_stderr
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch
import torch.distributed as dist
from ray.train import ControllerError, FailureConfig, RunConfig
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, get_device

from vog import files, ray_internals, runtime
from vog.data.node_copy import local_copy
from vog.data.store import Store
from vog.device import Device, has_gpu
from vog.errors import UserError
from vog.evaluation.picks import Picks
from vog.evaluation.predict import Evaluation
from vog.resources import is_private, plan_workers
from vog.run import Run
from vog.training.channel import Channel, open_channel
from vog.training.interrupts import stop_requests
from vog.training.loop import Trainer
from vog.training.stream import sample_with_ray
from vog.workers import WorkerGroup

MAX_FAILURES = 10  # of workers or nodes


def _meet(backend: str, url: str) -> None:
    context = ray.train.get_context()
    dist.init_process_group(backend, url, rank=context.get_world_rank(), world_size=context.get_world_size())


class _FileBackend(Backend):
    share_cuda_visible_devices = True  # as Ray's own backend does, for NCCL's direct copies

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        file = Path(backend_config.folder, uuid.uuid4().hex)  # a new one after each restart
        worker_group.execute(_meet, backend_config.backend, f"file://{file}")


@dataclass
class _MeetInFolder(TorchConfig):
    """For the workers of one machine. torch's usual meeting point is a port that is open to everyone."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


def _announce_retry(channel: Channel, error: Exception) -> None:
    if isinstance(error, ControllerError):
        channel.write("\nWaiting for nodes with room for all workers. `ray status` shows them.\n")
    else:
        cause = str(error).strip().splitlines()[-1]
        channel.write(f"\nA worker failed, so all restart from the last checkpoint: {cause}\n")


def _own_device() -> torch.device:
    return get_device() if has_gpu() else torch.device("cpu")


def _on_workers[Result](
    work: Callable[[WorkerGroup], Result], workers: int, urls: list[str], channel: Channel
) -> Result:
    """Every worker calls `work`, which reads `urls`. Returns the first one's result."""
    # On a private Ray the workers have the machine to themselves, whatever they reserved.
    private = is_private()
    threads = max(1, torch.get_num_threads() // workers) if private else None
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
        peers = WorkerGroup.join()
        with redirect_stderr(channel) if peers.leads else nullcontext():  # type: ignore[type-var]
            result = ray.get(shared)(peers)
        channel.drain()
        return result

    with TemporaryDirectory() as scratch:
        return ray_internals.fit(
            worker,
            is_final=lambda error: runtime.user_error(error) is not None,  # it would only recur
            on_retry=partial(_announce_retry, channel),
            scaling_config=plan_workers(workers),
            torch_config=_MeetInFolder(folder=scratch) if private else None,
            # Only Ray Train's controller, on this node, uses its storage.
            run_config=RunConfig(storage_path=scratch, failure_config=FailureConfig(MAX_FAILURES)),  # type: ignore[call-arg]
        )


def fit_on_workers(run: Run, store: Store, workers: int, until: int | None) -> dict[str, Any]:
    def work(peers: WorkerGroup) -> dict[str, Any] | None:
        wanted = run.config.data.gather
        local = None if wanted == "stream" else local_copy(store)
        source = partial(sample_with_ray, gathers=local is None and wanted != "worker")
        trainer = Trainer(
            run, local or store, Device(run.config.train.precision, _own_device()), peers, source
        )
        try:
            return trainer.fit(until, lambda: peers.leads and channel.stop_requested())
        except KeyboardInterrupt:
            return None

    # In this order, since Ray sets its own SIGTERM handler as it starts.
    with runtime.ray_session(), stop_requests() as stop, open_channel(stop) as channel:
        result = _on_workers(work, workers, [run.url, store.url], channel)
    if result is None:
        raise KeyboardInterrupt
    return result


def predict_on_workers(evaluation: Evaluation, workers: int) -> Picks:
    def work(peers: WorkerGroup) -> Picks:
        device = Device(evaluation.run.config.train.precision, _own_device())
        return evaluation.predict(evaluation.run.load_model().to(device.where), device, peers)

    with runtime.ray_session(), open_channel(lambda: False) as channel:
        return _on_workers(work, workers, [evaluation.run.url, evaluation.store.url], channel)
