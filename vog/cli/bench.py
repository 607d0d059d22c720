"""`vog bench`."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands


def _figures(result: dict[str, Any], rate: str, prefix: str) -> str:
    middle, low, high = (
        f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (result[rate], *result[f"{prefix}spread"])
    )
    return f"{middle} {result['unit']} ({low} to {high}), {result[f'{prefix}peak_gb']:.1f} GB"


def _bench(args: Namespace) -> tuple[Any, str]:
    from vog.bench.suite import bench

    results, lines = bench(args.names, args.overrides, args.rounds, not args.no_baseline), []
    for name, result in results.items():
        lines.append(f"{name:<14}{_figures(result, 'ours', '')}")
        if "matmul_share" in result:
            lines[-1] += f", {result['matmul_share']:.0%} of {result['matmul_gflops']:,.0f} GFLOP/s"
        if "baseline" in result:
            dense = _figures(result, "baseline", "baseline_")
            lines.append(f"{'':<14}{result['ratio']:.1f}x the dense model's {dense}")
    return results, "\n".join(lines)


def register(commands: Commands) -> None:
    parser = commands.add(
        "bench",
        help="time training, evaluation, loading, sampling and scoring",
        example="vog bench train-gt5 eval-gt5 data.strategy=temp",
        run=_bench,
        overrides=True,
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="train-gt5, train-gt5-32, train-p100, eval-gt5, eval-p100, loader, loader-p100, sampler or "
        "metrics (default: all)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="timed rounds of each (default 3)")
    parser.add_argument("--no-baseline", action="store_true", help="skip the slow dense model")
