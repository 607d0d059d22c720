from argparse import Namespace

from vog.cli import Commands
from vog.cli.videos import add_replace_option
from vog.synth import DEFAULT_CLIPS


def register(commands: Commands) -> None:
    parser = commands.add(
        "data synth",
        help="make a store of synthetic clips, in which shapes act on each other",
        example="vog data synth data/shapes",
        run=run,
    )
    parser.add_argument("out", metavar="OUT", help="a new folder or s3:// URL, or a synthetic store")
    parser.add_argument("--clips", type=int, default=DEFAULT_CLIPS, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--hard", action="store_true", help="only the boxes' places show who does what")
    add_replace_option(parser)


def run(args: Namespace) -> tuple[dict, str]:
    from vog.data.schema import SPLITS
    from vog.synth.build import synthesize

    store = synthesize(args.out, args.clips, args.seed, args.hard, args.replace)
    splits = {split: len(store.rows(split)) for split in SPLITS}
    counts = ", ".join(f"{count} {split}" for split, count in splits.items())
    document = {"data": store.url, "id": store.id, "clips": len(store.clips), "queries": splits}
    return document, f"{store.url} holds {len(store.clips)} synthetic clips ({counts})."
