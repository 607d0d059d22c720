import argparse
from typing import Any

from vog.cli import Commands


def register(commands: Commands) -> None:
    add = commands.add(
        "index",
        help="watch videos once, so that any sentence can be searched for",
        example="vog index videos --out indexes/mine",
        run=_index,
    ).add_argument
    add("videos", metavar="VIDEOS", help="a file, a folder, a .txt file of paths or an s3:// prefix")
    add("--out", metavar="INDEX", required=True, help="a rerun watches only what is new or changed")
    add("--model", metavar="RUN", help="the run that will search it (default: the shipped one)")
    add("--replace", action="store_true", help="drop the indexed videos that are not among VIDEOS")


def _index(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from vog.index.build import make_index

    made = make_index(args.videos, args.out, args.model, args.replace)
    lines = [
        f"{made['index']} holds {made['videos']:,} videos, {made['seconds'] / 60:,.1f} minutes in all. "
        f"{made['watched']:,} were watched now."
    ]
    if made["kept"]:
        lines.append(f"Kept {made['kept']:,} that were indexed before (--replace drops them).")
    lines += [f"  Unreadable: {why}" for why in made["unreadable"].values()]
    if ignored := made["ignored"]:
        lines.append(
            f"  Ignored {len(ignored):,} files that are not named like videos, such as {ignored[0]}."
        )
    return made, "\n".join(lines)
