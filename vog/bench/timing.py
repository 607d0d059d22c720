"""Time workloads in turn, each in a process of its own, so that its peak memory is its own too."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

import torch

from vog.bench.workloads import Work

ROUND_SECONDS = 1.0
_work: Work  # of this process


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _start(build: Callable[[], Work]) -> None:
    global _work
    _work = build()
    _work()
    if torch.cuda.is_available():  # until the usual shapes have their graphs
        for _ in range(3):
            _round()


def _round() -> float:
    units, start = 0, time.perf_counter()
    while time.perf_counter() - start < ROUND_SECONDS:
        units += _work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return units / (time.perf_counter() - start)


def _peak_bytes() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_reserved()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def compare(builders: list[Callable[[], Work]], rounds: int) -> list[dict[str, Any]]:
    """For each workload, its median rate, its slowest and fastest round, and its peak memory."""
    with ExitStack() as stack:
        processes = [stack.enter_context(own_process()) for _ in builders]
        for started in [
            process.submit(_start, build) for process, build in zip(processes, builders, strict=True)
        ]:
            started.result()
        rates = zip(
            *([process.submit(_round).result() for process in processes] for _ in range(rounds)), strict=True
        )
        return [
            {
                "rate": statistics.median(own),
                "spread": [min(own), max(own)],
                "peak_gb": process.submit(_peak_bytes).result() / 1e9,
            }
            for own, process in zip(rates, processes, strict=True)
        ]
