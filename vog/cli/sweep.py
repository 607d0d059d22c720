"""`vog sweep`."""

import re
from argparse import Namespace
from typing import Any

from vog.cli import Commands
from vog.errors import UserError


def _stores(words: list[str]) -> dict[str, str]:
    named = [word.split("=", 1) if re.match(r"[\w-]+=", word) else ["", word] for word in words]
    if len(stores := dict(named)) < len(named):
        raise UserError("Each --data needs a name of its own, as in --data gt5=STORE --data p100=STORE.")
    return stores


def _run(args: Namespace) -> tuple[Any, str]:
    from vog.sweep import tables
    from vog.sweep.api import sweep
    from vog.sweep.trials import Resources

    resources = Resources(args.cpus, args.gpus, args.workers, args.parallel)
    done = sweep(
        args.file, _stores(args.data), args.out, args.overrides, args.finish_with, args.seeds, resources
    )
    where = f"The table is in {args.out} as {done['name']}.md, .tex, .csv and .json."
    return done, f"{tables.table(done).text()}\n{where}"


def register(commands: Commands) -> None:
    parser = commands.add(
        "sweep",
        help="train and compare many settings with Ray Tune, or resume doing so",
        example="vog sweep sweeps/table3 --data gt5=stores/gt5 --data p100=stores/p100 --out sweeps/paper",
        run=_run,
        overrides=True,
    )
    add = parser.add_argument
    add("file", metavar="RECIPE", help="a sweep file, or a name such as demo-sweep or sweeps/table7")
    add("--data", required=True, action="append", metavar="[NAME=]STORE", help="once for each store")
    add("--out", required=True, metavar="DIR", help="sweeps that share a folder share their runs")
    add(
        "--with", dest="finish_with", metavar="RECIPE", help="a recipe to merge over every row, such as small"
    )
    add("--seeds", type=int, nargs="+", metavar="S", help="in place of the file's seeds")
    add("--cpus", type=float, default=1, metavar="N", help="for each trial (default 1)")
    add("--gpus", type=float, metavar="N", help="for each trial; 0.25 puts four on a GPU (default 1, if any)")
    add("--workers", type=int, metavar="N", help="train each trial on this many Ray Train workers")
    add("--parallel", type=int, metavar="N", help="trials at a time (default: as many as fit)")
