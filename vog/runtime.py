"""Connect to Ray, or start a private one."""

import json
import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from vog.errors import UserError

# Ray's processes read these as they start. A user's own value wins.
WORKER_ENVIRONMENT = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",  # the end of a run waits for the next check, 2 s by default
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",  # it would show each line of progress twice
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}
_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's one switch for listening on loopback, also on Linux
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "=lo",  # exactly that interface
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process less to start
    # Nothing reads these without a dashboard, and every process would spend time on them.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    # As in the calling process: Ray would lower the workers' priority, and train on a thread whose
    # memory glibc hands back to the kernel at every step (see `device.keep_freed_memory`).
    "RAY_worker_niceness": "0",
    "MALLOC_ARENA_MAX": "1",
}
_QUIET: dict[str, Any] = {
    "logging_level": logging.ERROR,
    "log_to_driver": False,
}  # Ray's log files keep it all
_S3_SETTINGS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION")
# Given a token, Ray writes none to ~/.ray. It reads the token once, so a process keeps the same one.
_TOKEN = secrets.token_hex(32)
PRIVATE_LABEL = "vog-private"  # on the one node of a Ray that we started


def user_error(error: BaseException | None) -> UserError | None:
    """The user's mistake behind a failed Ray task, data set or training run, if that was its cause."""
    if error is None:
        return None
    # Ray's wrappers inherit from their cause.
    if isinstance(error, UserError) and not hasattr(error, "cause"):
        return error
    inner = [getattr(error, "cause", None), *getattr(error, "worker_failures", {}).values(), error.__cause__]
    return next(filter(None, map(user_error, inner)), None)


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    """Set some environment variables for a while."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _start_private(cpus: int | None, stack: ExitStack) -> None:
    from vog.ray_internals import private_head

    stack.enter_context(environment({"RAY_AUTH_TOKEN": _TOKEN} | _PRIVATE_ENVIRONMENT))
    stack.enter_context(private_head(num_cpus=cpus, labels={PRIVATE_LABEL: "true"}, **_QUIET))


def _connect() -> None:
    """Join the cluster, and have its workers use our S3 server. Credentials stay out: Ray logs this."""
    import ray

    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    given = job.get("runtime_env", {}).get("env_vars", {})  # Ray refuses a variable that is set twice
    shared = {name: os.environ[name] for name in _S3_SETTINGS if name in os.environ and name not in given}
    ray.init(**_QUIET, runtime_env={"env_vars": shared})


@contextmanager
def ray_session(cpus: int | None = None) -> Iterator[None]:
    """Use the Ray that is initialised, or the one at RAY_ADDRESS (as in a job), or else a private one."""
    for name, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                if os.environ.get("RAY_ADDRESS"):
                    _connect()
                else:
                    _start_private(cpus, stack)
            except Exception as error:  # Ray raises a bare Exception when its start times out
                raise UserError(
                    f"Ray could not be started or reached: {' '.join(str(error).split())} "
                    "Check RAY_ADDRESS, or unset it for a private Ray, and the machine's load."
                ) from None
            stack.callback(ray.shutdown)
        quiet_data()
        try:
            yield
        except Exception as error:
            if (cause := user_error(error)) and cause is not error:
                raise type(cause)(*cause.args) from None  # without the advice that Ray appends
            raise


def quiet_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.raise_original_map_exception = True  # or a UserError arrives only as text
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # what fails is raised as well
