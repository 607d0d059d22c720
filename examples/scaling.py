"""What Ray Train's workers cost on two CPU cores: python examples/scaling.py

Each rate is that of `vog train paper/vognet` on random GT5 features, without its first two windows of steps.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from statistics import harmonic_mean
from tempfile import TemporaryDirectory

from vog.bench import corpus
from vog.run_format import read_records


def rate(batch: int, steps: int, threads: int, workers: int = 0, copies: int = 1) -> float:
    """The queries a second of some copies of a run, which train at the same time."""
    with TemporaryDirectory() as folder:
        store = corpus.make_store(f"{folder}/store", corpus.GT5, 200, round(batch * steps / 0.95), 0.05)
        settings = [f"train.batch={batch}", "train.epochs=1", f"train.log_steps={steps // 15}", *sys.argv[1:]]
        command = [sys.executable, "-m", "vog", "train", "paper/vognet", "--data", store.url, *settings]
        command += ["--workers", str(workers)] * bool(workers)
        runs = [f"{folder}/{copy}" for copy in range(copies)]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        started = [
            subprocess.Popen([*command, "--out", run], env=environment, stdout=subprocess.DEVNULL)
            for run in runs
        ]
        if any([process.wait() for process in started]):  # noqa: C419 (all must end first)
            sys.exit("A run failed.")
        windows = [
            [each["queries_per_second"] for each in read_records(run) if "loss" in each] for run in runs
        ]
        return sum(harmonic_mean(own[2:14]) for own in windows)


def compare(name: str, shared: Callable[[], float], alone: Callable[[], float]) -> None:
    """There and back, so that a machine that slows down favours neither."""
    rates = [run() for run in (shared, alone, alone, shared)]
    ratio = (rates[0] + rates[3]) / (rates[1] + rates[2])
    print(f"{name}: {ratio:.1%}, from", *(f"{each:.2f}" for each in rates), "queries/s", flush=True)


if __name__ == "__main__":
    compare(
        "two workers against two lone processes",
        partial(rate, 64, 15, threads=2, workers=2),
        partial(rate, 32, 15, threads=1, copies=2),
    )
    in_process = partial(rate, 4, 90, threads=2)
    compare("one worker against in process", partial(in_process, workers=1), in_process)
