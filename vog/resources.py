"""BatchPlan Ray Train's workers, and refuse a plan for which Ray would wait for ever."""

import os
import sys

import ray
from ray.train import ScalingConfig

from vog.errors import UserError
from vog.ray_internals import autoscales
from vog.runtime import PRIVATE_LABEL

SMALLEST_SHARE = 0.25  # of a CPU, for a worker on a private Ray


def plan(
    workers: int,
    nodes: list[dict[str, float]],
    private: bool = False,
    autoscaling: bool = False,
    max_gpus: int = 0,
) -> dict[str, float]:
    """The resources of each worker: a CPU, and a GPU if the cluster has any or can grow to `max_gpus`."""
    if workers < 1:
        raise UserError(f"--workers {workers} is not possible: it must be at least 1.")
    cpus, gpus = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
    worker = {"CPU": 1.0} | ({"GPU": 1.0} if gpus or max_gpus else {})
    while private and workers * worker["CPU"] > cpus - 1 and worker["CPU"] > SMALLEST_SHARE:
        worker["CPU"] /= 2  # nobody else uses this Ray, so its workers may share cores
    on_nodes = sum(min(node.get(name, 0) // need for name, need in worker.items()) for node in nodes)
    room = int(max(0, min(on_nodes, (cpus - 1) // worker["CPU"])))
    if workers <= room:
        return worker

    each = " and ".join(f"{need:g} {name}" for name, need in worker.items())
    state = (
        f"--workers {workers} needs {each} for each worker, and 1 CPU for Ray Data. "
        f"The cluster has {cpus:g} CPUs and {gpus:g} GPUs, which is room for {room}."
    )
    if max_gpus and workers > max_gpus:
        raise UserError(f"{state} It can grow to VOG_MAX_GPUS={max_gpus}. Ask for fewer workers.")
    if not (autoscaling or max_gpus):
        advice = "" if private else ", or add nodes, or set VOG_MAX_GPUS if the cluster autoscales"
        raise UserError(f"{state} Ask for fewer workers{advice}.")
    print(f"Waiting for the autoscaler to add nodes: {state}", file=sys.stderr)
    return worker


def is_private() -> bool:
    """Whether this Ray was started by `ray_session`, on this machine alone."""
    return any(PRIVATE_LABEL in node["Labels"] for node in ray.nodes())


def max_gpus() -> int:
    # Ray does not tell a driver which nodes its autoscaler could add, so the cluster's files declare it.
    limit = os.environ.get("VOG_MAX_GPUS", "0")
    if not limit.isdecimal():
        raise UserError(f"VOG_MAX_GPUS={limit} is not possible: it must be a number of GPUs.")
    return 0 if is_private() else int(limit)


def plan_workers(workers: int) -> ScalingConfig:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    private = is_private()
    resources = [node["Resources"] for node in nodes]
    worker = plan(workers, resources, private, autoscales(), max_gpus())
    # GPUs talk fastest within a node, while CPU workers gain from having a node's cores to themselves.
    placement = "PACK" if "GPU" in worker else "SPREAD"
    return ScalingConfig(
        num_workers=workers,
        use_gpu="GPU" in worker,
        resources_per_worker=worker,
        placement_strategy=placement,
    )
