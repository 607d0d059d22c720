"""`vog train` and `vog eval`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from vog.cli import Commands
from vog.config import STRATEGIES
from vog.evaluation.wording import TITLES, describe_groups, describe_intervals, remarks


def describe(result: dict[str, Any]) -> str:
    """An evaluation as a table."""
    rows = {"paper": result["paper"], "released": result["released"]}
    if published := result.get("published"):
        rows[f"published (Table {published['table']})"] = published
    width = max(map(len, rows))
    lines = [
        f"{result['split']}: {result['queries']} queries, {result['strategy'].upper()}, "
        f"{describe_groups(result)}, threshold {result['threshold']:g}"
        + (f" (calibrated on {on.upper()} validation)" if (on := result["calibrated_on"]) else ""),
        " " * width + "".join(f"{title:>8}" for title in TITLES.values()),
    ]
    for name, row in rows.items():
        cells = ("-" if row[key] is None else f"{row[key]:.2f}" for key in TITLES)
        lines.append(name.ljust(width) + "".join(f"{cell:>8}" for cell in cells))
    lines.append(f"{'top1':<{width}}{result['top1']:8.2f}")
    lines += describe_intervals(result)
    return "\n".join([*lines, *remarks(result)])


def add_evaluation_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", help="the store (default: the one that it was trained on)")
    add("--split", type=str.lower, default="val", help="val (the default), test or train")
    add("--strategy", type=str.lower, choices=STRATEGIES, help="default: as trained")
    add("--threshold", type=float, metavar="T", help="default: the run's calibrated one, or the paper's")
    add("--groups", metavar="FILE", help="a JSON Lines file of groups")
    add("--clips", type=int, metavar="N", help="clips in a group (default 4)")
    add("--sampling", type=str.lower, choices=("cs", "rnd"), help="default: cs")
    add("--proposals", help="all, gt5 or a number a frame (default: as trained)")


def eval_settings(args: Namespace) -> list[str]:
    flags = {key: getattr(args, key) for key in ("strategy", "threshold", "clips", "sampling", "proposals")}
    return args.overrides + [f"eval.{key}={value}" for key, value in flags.items() if value is not None]


def _train(args: Namespace) -> tuple[Any, str]:
    from vog.recipes import load_config

    config = load_config(args.recipe, args.overrides)  # a mistake in it need not wait for torch
    from vog.training.api import train

    result = train(config, args.data, args.out, args.workers, args.init_from)
    return result, f"The best checkpoint in {args.out} is from epoch {result['epoch']}.\n{describe(result)}"


def _evaluate(args: Namespace) -> tuple[Any, str]:
    from vog.asrl.published import published_row
    from vog.benchmarks.scoring import describe_scores, score_run
    from vog.training.api import open_evaluation, result_of

    job = open_evaluation(
        args.run, args.data, args.split, eval_settings(args), args.groups, args.target_first
    )
    result, config = result_of(job, args.workers, args.predictions), job.run.config
    how = (
        job.strategy,
        job.split,
        config.eval.clips,
        config.eval.sampling,
        job.proposals,
        job.run.layout.proposals,
    )
    if not args.groups and (published := published_row(config, job.store, *how)):
        result["published"] = published
    result |= score_run(job.run.url, job.store, job.split)
    return result, "\n".join([describe(result), *describe_scores(result)])


def register(commands: Commands) -> None:
    train = commands.add(
        "train",
        help="train a model, or resume its run",
        example="vog train vognet --data stores/asrl --out runs/temp data.strategy=temp",
        run=_train,
        overrides=True,
    )
    train.add_argument("recipe", help="a YAML file, or a name such as vognet")
    train.add_argument("--data", required=True, help="the store")
    train.add_argument("--out", required=True, metavar="RUN", help="the run's folder")
    train.add_argument(
        "--init-from", metavar="RUN", help="start from this run's best weights, or from `shipped`"
    )

    evaluate = commands.add(
        "eval",
        help="score a run's best checkpoint",
        example="vog eval runs/temp --data stores/asrl --split test --strategy spat",
        run=_evaluate,
        overrides=True,
    )
    evaluate.add_argument("run", help="the run's folder")
    add_evaluation_options(evaluate)
    evaluate.add_argument("--target-first", action="store_true", help="put the target in the first slot")
    evaluate.add_argument("--predictions", metavar="FILE", help="write each query's picks and outcome")

    for parser in train, evaluate:
        parser.add_argument(
            "--workers", type=int, metavar="N", help="Ray Train workers (default: this process)"
        )
