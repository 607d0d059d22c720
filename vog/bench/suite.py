"""The named benchmarks."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from vog.bench import corpus, workloads
from vog.bench.timing import compare, own_process
from vog.errors import UserError
from vog.recipes import load_config

RECIPE = "paper/vognet"
# Layout, clips and queries. The features are larger than a processor's cache.
_STORES: dict[str, Any] = {
    "gt5": (corpus.GT5, 1000, 8000),
    "p100": (corpus.P100, 64, 1000),
    "index": (corpus.BOXES_ONLY, 32_000, 72_000, 1 / 9),
}


@dataclass
class Benchmark:
    build: Callable[..., workloads.Work]
    store: str
    batch: int = 4
    unit: str = "queries/s"


BENCHMARKS = {
    "train-gt5": Benchmark(workloads.train, "gt5"),
    "train-gt5-32": Benchmark(workloads.train, "gt5", 32),
    "train-p100": Benchmark(workloads.train, "p100", 2),
    "eval-gt5": Benchmark(workloads.evaluate, "gt5"),
    "eval-p100": Benchmark(workloads.evaluate, "p100"),
    "loader": Benchmark(workloads.load, "gt5", unit="groups/s"),
    "loader-p100": Benchmark(workloads.load, "p100", 2, "groups/s"),
    "sampler": Benchmark(workloads.sample, "index", unit="groups/s"),
    "metrics": Benchmark(workloads.score, "index"),
}


def bench(
    names: Sequence[str] = (), overrides: Sequence[str] = (), rounds: int = 3, baseline: bool = True
) -> dict[str, dict[str, Any]]:
    """Time the named benchmarks, or all. The model's baseline is `vog.model.dense`."""
    if unknown := set(names) - set(BENCHMARKS):
        raise UserError(f"There is no benchmark {min(unknown)!r}. Choose from {', '.join(BENCHMARKS)}.")
    if rounds < 1:
        raise UserError(f"--rounds {rounds} is not possible: give 1 or more.")
    results, stores = {}, {}
    with TemporaryDirectory() as folder, own_process() as helper:  # children inherit this one's peak memory
        for name in names or BENCHMARKS:
            benchmark = BENCHMARKS[name]
            config = load_config(RECIPE, [f"train.batch={benchmark.batch}", *overrides])
            print(f"Timing {name}", file=sys.stderr)
            if (kind := benchmark.store) not in stores:
                stores[kind] = helper.submit(corpus.make_store, f"{folder}/{kind}", *_STORES[kind]).result()
            builders = [partial(benchmark.build, config, stores[kind], False)]
            is_model = benchmark.build in (workloads.train, workloads.evaluate)
            if is_model:
                builders.append(partial(workloads.matmul, config, stores[kind], False))
            if is_model and baseline:
                builders.append(partial(benchmark.build, config, stores[kind], True))

            ours, *others = compare(list(builders), rounds)
            result = results[name] = {"ours": ours.pop("rate"), "unit": benchmark.unit, **ours}
            if is_model:
                work = helper.submit(
                    workloads.operations, config, stores[kind], benchmark.build is workloads.train
                )
                result["matmul_gflops"] = others[0]["rate"] / 1e9
                result["matmul_share"] = result["ours"] * work.result() / others[0]["rate"]
            if is_model and baseline:
                dense = others[1].pop("rate")
                result |= {"baseline": dense, "ratio": result["ours"] / dense}
                result |= {f"baseline_{key}": value for key, value in others[1].items()}
    return results
