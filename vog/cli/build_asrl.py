"""`vog data build-asrl`."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands
from vog.cli.roles import add_labeller_option
from vog.cli.videos import add_replace_option
from vog.errors import UserError


def register(commands: Commands) -> None:
    parser = commands.add(
        "data build-asrl",
        help="build ActivityNet-SRL from captions and boxes",
        example="vog data build-asrl train.json entities.json stores/mine --val val_1.json --release asrl",
        run=build,
    )
    parser.add_argument("captions", metavar="CAPTIONS", help="ActivityNet Captions of the training videos")
    parser.add_argument("entities", metavar="ENTITIES", help="a cleaned ActivityNet-Entities file")
    parser.add_argument(
        "out", metavar="OUT", help="the store; without --release or --videos it has no features"
    )
    parser.add_argument("--val", metavar="FILE", help="captions of the videos to halve into val and test")
    parser.add_argument("--release", metavar="DIR", help="take features from the authors' release")
    parser.add_argument("--proposals", choices=["gt5", "p100"], help="which of the release's (default: gt5)")
    parser.add_argument("--videos", metavar="DIR", help="extract features from videos named by their ids")
    parser.add_argument(
        "--skip-missing", action="store_true", help="leave out clips without features or video"
    )
    add_labeller_option(parser)
    add_replace_option(parser)


def build(args: Namespace) -> tuple[Any, str]:
    from vog.asrl.build import build_asrl

    if args.proposals and not args.release:
        raise UserError("--proposals chooses among the release's features. Add --release, or leave it out.")
    names = "val", "labeller", "release", "videos", "skip_missing", "replace"
    options = {name: getattr(args, name) for name in names}
    store = build_asrl(args.captions, args.entities, args.out, proposals=args.proposals or "gt5", **options)
    notes = store.notes
    document = {"store": store.url, "clips": len(store.clips), "queries": len(store.queries)} | notes
    lines = [
        "{store}: {queries:,} queries in {clips:,} clips, from {captions:,} captions.".format(**document)
    ]
    lines += [f"{kind}: {n:,} {what}" for kind in ("skipped", "adjusted") for what, n in notes[kind].items()]
    lines += [
        f"not aligned in {clip}: {', '.join(words)}" for clip, words in notes["unaligned_words"].items()
    ]
    lines += [f"unreadable {clip}: {why}" for clip, why in notes.get("unreadable", {}).items()]
    if notes["captions_without_entities"]:
        lines.append(f"{notes['captions_without_entities']:,} captions are not in {args.entities}: no boxes.")
    if not args.release and not args.videos:
        lines.append("This store has no features. To train, build one with --release or --videos.")
    return document, "\n".join(lines)
