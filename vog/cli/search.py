import argparse
from typing import Any

from vog.cli import Commands
from vog.errors import UserError


def register(commands: Commands) -> None:
    add = commands.add(
        "search",
        help="find where a sentence happens in indexed videos",
        example='vog search indexes/mine "A man throws a ball." --out hits',
        run=_search,
    ).add_argument
    add("index", metavar="INDEX", help="made by `vog index`")
    add("sentence", metavar="SENTENCE", help="plain, or as '[ARG0: a man] [V: runs]'")
    add("--top", type=int, default=10, help="the most hits to give (default: 10)")
    add("--out", metavar="DIR", help="for a page that plays the hits, and their JSON")
    add("--export", default="", help="formats to write for each hit: coco, cvat, mot, label-studio")
    add("--model", metavar="RUN", help="a trained run (default: the shipped one)")
    add("--threshold", type=float, help="lower finds more, and more that is not there")
    add("--labeller", default="rules", help="rules, or a trained labeller's folder")


def _search(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from vog.export import check_formats

    if check_formats(args.export) and not args.out:
        raise UserError("--export needs a folder to write to. Add --out DIR.")
    from vog.index.search import Index

    index = Index(args.index, args.model, args.threshold, args.labeller)
    hits = index.search(args.sentence, args.top)
    lines = [
        f"{rank:>3}. {hit.score:.2f}  {hit.start:.2f} to {hit.end:.2f} s  {hit.video}"
        for rank, hit in enumerate(hits, 1)
    ] or [f"Nothing in {index.url} fits the sentence. A lower --threshold shows the best guesses."]
    if args.out:
        index.save(args.sentence, hits, args.out, args.export)
        lines += ["", f"Wrote {args.out}"]
    return index.describe(args.sentence, hits), "\n".join(lines)
