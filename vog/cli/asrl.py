"""Commands for the authors' release and checkpoints."""

from argparse import Namespace
from typing import Any

from vog.cli import Commands
from vog.cli.videos import add_replace_option


def _from_asrl(args: Namespace) -> tuple[Any, str]:
    from vog.asrl.convert import from_asrl
    from vog.data.schema import SPLITS

    store = from_asrl(args.release, args.out, args.proposals, args.skip_missing, replace=args.replace)
    queries = {split: len(store.rows(split)) for split in SPLITS}
    counts = ", ".join(f"{count:,} {split}" for split, count in queries.items())
    lines = [f"{store.url}: {len(store.clip_ids):,} clips; queries with a box: {counts}."]
    lines += [
        f"{kind}: {count:,} {what}" for kind, notes in store.notes.items() for what, count in notes.items()
    ]
    document = {"store": store.url, "id": store.id, "clips": len(store.clip_ids), "queries": queries}
    return document | store.notes, "\n".join(lines)


def _import_checkpoint(args: Namespace) -> tuple[Any, str]:
    from dataclasses import asdict

    from vog.asrl.checkpoint import import_checkpoint

    run = import_checkpoint(args.file, args.out, args.data)
    trained = f"{run.config.data.strategy.upper()} with {run.layout.proposals} proposals a frame"
    return {"run": run.url, "config": asdict(run.config)}, f"{run.url}: a model trained on {trained}."


def register(commands: Commands) -> None:
    parser = commands.add(
        "data from-asrl",
        help="import the ActivityNet-SRL release; run it again to resume",
        example="vog data from-asrl downloads/asrl stores/gt5 --proposals gt5",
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
    add_replace_option(parser)

    parser = commands.add(
        "import-checkpoint",
        help="turn a checkpoint of the paper's authors into a run",
        example="vog import-checkpoint spat_vog.pth runs/authors --data stores/gt5",
        run=_import_checkpoint,
    )
    parser.add_argument("file", help="the .pth file")
    parser.add_argument("out", help="the run to write")
    parser.add_argument("--data", required=True, help="a store from `vog data from-asrl`, for its word list")
