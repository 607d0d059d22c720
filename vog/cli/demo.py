"""`vog demo`."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands
from vog.cli.train import describe
from vog.synth import DEFAULT_CLIPS


def _demo(args: Namespace) -> tuple[Any, str]:
    from vog.demo import demo

    result = demo(args.out, args.clips, args.overrides)
    return result, f"VOGNet on synthetic clips.\n{describe(result)}\nThe report is {result['report']}"


def register(commands: Commands) -> None:
    parser = commands.add(
        "demo",
        help="make synthetic clips, train on Ray, evaluate and write the report",
        example="vog demo --out runs/demo",
        run=_demo,
        overrides=True,
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="gets the folders data and run")
    parser.add_argument("--clips", type=int, default=DEFAULT_CLIPS, metavar="N", help="default: %(default)s")
