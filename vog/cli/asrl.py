"""Commands for the authors' release and checkpoints."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands


def _from_asrl(args: Namespace) -> tuple[Any, str]:
    from vog.asrl.convert import from_asrl
    from vog.data.schema import SPLITS

    store = from_asrl(args.release, args.out, args.proposals, args.skip_missing)
    queries = {split: len(store.rows(split)) for split in SPLITS}
    counts = ", ".join(f"{count:,} {split}" for split, count in queries.items())
    lines = [f"{store.url}: {len(store.clip_ids):,} clips; queries with a box: {counts}."]
    lines += [
        f"{kind}: {count:,} {what}" for kind, notes in store.notes.items() for what, count in notes.items()
    ]
    document = {"store": store.url, "id": store.id, "clips": len(store.clip_ids), "queries": queries}
    return document | store.notes, "\n".join(lines)


def register(commands: Commands) -> None:
    parser = commands.add(
        "data from-asrl",
        help="import the ActivityNet-SRL release; run it again to resume",
        example="vog data from-asrl downloads/asrl data/gt5 --proposals gt5",
        run=_from_asrl,
    )
    parser.add_argument(
        "release", help="the folder that holds anet/, anet_cap_ent_files/ and anet_srl_files/"
    )
    parser.add_argument("out", help="the store to write")
    parser.add_argument(
        "--proposals", choices=["gt5", "p100"], required=True, help="which features to import"
    )
    parser.add_argument(
        "--skip-missing", action="store_true", help="leave out clips whose features are absent"
    )
