"""`vog data stats`."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands

SHOWN = 8  # of each list; --json and --figures have more


def register(commands: Commands) -> None:
    parser = commands.add(
        "data stats",
        help="count a store's clips, roles, lemmas and contrastive clips",
        example="vog data stats stores/gt5 --figures stats.png",
        run=stats,
    )
    parser.add_argument("data", metavar="DATA", help="a store")
    parser.add_argument("--split", default="train", help="the split to describe (default: train)")
    parser.add_argument("--figures", metavar="FILE", help="draw the counts in a new .png, .svg or .pdf")


def stats(args: Namespace) -> tuple[Any, str]:
    from vog.data.stats import FREQUENT, statistics
    from vog.data.store import Store

    found = statistics(Store(args.data), args.split)
    if args.figures:
        from vog.report.data_figures import write_figures

        write_figures(found, args.figures)

    def row(name: str, cells: Any) -> str:
        return f"{name:<24}" + "".join(f"{cell:>10}" for cell in cells)

    def commonest(name: str, counts: dict[str, int]) -> str:
        return f"{name:<16}" + (", ".join(f"{k} {n:,}" for k, n in list(counts.items())[:SHOWN]) or "none")

    sizes, rates = found["splits"], found["contrastive"]
    lines = [
        row("", sizes),
        *(
            row(key.replace("_", " "), (f"{size[key]:,}" for size in sizes.values()))
            for key in sizes["train"]
        ),
        "\nIn {split}: {queries_per_clip:.2f} queries a clip; {roles_per_query:.2f} roles (with V) and "
        "{words_per_query:.1f} words a query.\n".format(**found),
        row("", rates),
        row(f"lemmas seen {FREQUENT}+ times", found["frequent_lemmas"].values()),
        row("has a contrastive clip", ("-" if rate is None else f"{rate:.1f}%" for rate in rates.values())),
        "",
        commonest("roles", found["roles"]),
        commonest("with a box", found["groundable_roles"]),
        commonest("structures", found["structures"]),
        *(commonest(role, counts) for role, counts in found["top_lemmas"].items()),
    ]
    return found, "\n".join(lines)
