"""Run a class that holds the pretrained networks over many items, as a Ray Data actor stage."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import ray

from vog import custom, progress
from vog.resources import is_private, max_gpus

Work = Callable[[list[dict[str, Any]]], dict[str, Any]]


class _Stage:
    def __init__(self, make: Callable[[], Work], passport: custom.Passport) -> None:
        self.work = make()

    def __call__(self, items: pa.Table) -> pa.Table:
        said = self.work(items.to_pylist())
        return pa.table({"id": items["id"], "said": [said.get(id) for id in items["id"].to_pylist()]})


def run_on_actors(
    make: Callable[[], Work],
    items: list[dict[str, Any]],
    batch: int,
    unit: str = "clip",
    least: int = 1,
    doing: str = "Working",
) -> dict[str, Any]:
    """What the actors say of the items, by their `id`. There is an actor for each GPU, or else for each CPU.

    `make()` gives an actor its function, which does a list of items, and may say nothing of some.
    It takes `least` items to be worth another actor, which has to load the networks.
    """
    resources = ray.cluster_resources()
    present = int(resources.get("GPU", 0))
    gpus = max(present, max_gpus())  # a cluster that is scaled down adds them as actors ask
    actors = min(gpus or int(resources.get("CPU", 1)), math.ceil(len(items) / least))
    blocks = max(math.ceil(len(items) / batch), actors)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_restarts has no other way in
    results = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
        _Stage,
        fn_constructor_args=(make, custom.Passport()),
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=1,
        num_gpus=1 if gpus else 0,
        max_restarts=0 if is_private() else -1,  # only a cluster loses nodes, and Ray warns of restarts
        compute=ray.data.ActorPoolStrategy(
            min_size=1,
            max_size=actors,
            initial_size=min(actors, max(present, 1)) if gpus else actors,
            max_tasks_in_flight_per_actor=1,  # or the first actor to start would queue up the others' work
        ),
    )
    rows = progress.bar(results.iter_rows(), desc=doing, unit=unit, total=len(items))
    return {row["id"]: row["said"] for row in rows if row["said"] is not None}
