"""Every use of Ray's private parts. Each has no public way, and has a test in tests/test_ray_internals.py."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray._private import node, ray_constants


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def private_head(**settings: Any) -> Iterator[None]:
    """A new Ray that listens on loopback alone, and has no API server."""
    # Ray reads this switch from the environment on import, which may have been long ago.
    with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        # Without its dashboard, the API server's only job is usage statistics, and it asks the cloud metadata
        # addresses about its host even when they are off.
        with (
            _replaced(node.Node, "start_api_server", lambda *_, **__: None),
            _replaced(node.Node, "start_log_monitor", lambda _: None),  # we forward no logs
        ):
            ray.init("local", include_dashboard=False, **settings)
        yield


def autoscales() -> bool:
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return is_autoscaler_v2()


def fit(
    worker: Callable[[], Any],
    is_final: Callable[[Exception], bool],
    on_retry: Callable[[Exception], None],
    **settings: Any,
) -> Any:
    """`TorchTrainer(worker, **settings).fit()`, and the first worker's result.

    Ray Train makes no retry after an error that `is_final`, reports the others, and leaves Ctrl-C to us.
    """
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
    from ray.train.v2._internal.execution.failure_handling import DefaultFailurePolicy, FailureDecision

    class Policy(DefaultFailurePolicy):
        def make_decision(self, training_failed_error: Any) -> FailureDecision:
            error = training_failed_error
            decision = FailureDecision.RAISE if is_final(error) else super().make_decision(error)
            if decision == FailureDecision.RETRY:
                on_retry(error)
            return decision

    class Trainer(TorchTrainer):
        def _initialize_and_run_controller(self, **parts: Any) -> Any:
            # The cleaner needs the dashboard. Ray frees the placement group anyway when the driver ends.
            # The other starts an actor to split data sets, and our workers make their own.
            unused = PlacementGroupCleanerCallback, DatasetsCallback
            kept = [each for each in parts["callbacks"] if not isinstance(each, unused)]
            ours = {"callbacks": kept, "failure_policy": Policy(self.run_config.failure_config)}  # type: ignore[arg-type]
            return super()._initialize_and_run_controller(**parts | ours)  # type: ignore[misc]

        def _register_sigint_handler(self, controller: Any) -> None:
            """Ray's own would end the workers without a checkpoint."""

    return Trainer(worker, **settings).fit().return_value  # type: ignore[attr-defined]
