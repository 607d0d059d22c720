"""`vog compare`."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands
from vog.cli.train import add_evaluation_options, eval_settings


def _compare(args: Namespace) -> tuple[Any, str]:
    from vog.comparison import compare, table

    result = compare(args.runs, args.data, args.split, eval_settings(args), args.groups, args.by, args.out)
    return result, table(result).text() + (f"\nThe table is in {args.out}" if args.out else "")


def register(commands: Commands) -> None:
    parser = commands.add(
        "compare",
        help="set runs side by side, and test whether their differences are real",
        example="vog compare runs/base-0 runs/base-1 runs/deep-0 runs/deep-1 --split test --out table.tex",
        run=_compare,
        overrides=True,
    )
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="runs that differ only by seed share a row")
    add_evaluation_options(parser)
    add("--by", type=str.lower, default="paper.acc", metavar="FIGURE", help="to test (default %(default)s)")
    add("--out", metavar="FILE", help="write the table as .md, .tex or .csv")
