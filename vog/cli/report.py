"""`vog report`."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands
from vog.cli.train import add_evaluation_options, describe, eval_settings
from vog.report import DEFAULT_EXAMPLES


def _report(args: Namespace) -> tuple[Any, str]:
    from vog.report.api import write_report

    result = write_report(
        args.run, args.data, args.out, args.split, eval_settings(args), args.groups, args.examples
    )
    return result, f"{describe(result)}\nThe report is {result['report']}"


def register(commands: Commands) -> None:
    parser = commands.add(
        "report",
        help="write a run's curves, errors and examples as one HTML page",
        example="vog report runs/temp --split test --strategy spat",
        run=_report,
        overrides=True,
    )
    parser.add_argument("run", help="the run's folder")
    add_evaluation_options(parser)
    parser.add_argument("--out", metavar="FILE", help="default: report.html in the run's folder")
    parser.add_argument(
        "--examples",
        type=int,
        default=DEFAULT_EXAMPLES,
        metavar="N",
        help="groups to draw (default %(default)s)",
    )
