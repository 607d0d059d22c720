from argparse import Namespace
from typing import Any

from vog.cli import Commands


def register(commands: Commands) -> None:
    parser = commands.add(
        "data check",
        help="verify a store's checksums and tables, and measure proposal recall",
        example="vog data check stores/synth",
        run=_check,
    )
    parser.add_argument("data", metavar="DATA", help="the store: a folder or s3:// URL")


def _check(args: Namespace) -> tuple[Any, str]:
    from vog.data.check import check

    found = check(args.data)
    lines = [
        f"Store {found['id']} is sound: {found['clips']} clips in {found['shards']} shards, "
        f"{found['bytes'] / 1e6:,.1f} MB.",
        "Queries with a box: " + ", ".join(f"{count} {split}" for split, count in found["queries"].items()),
    ]
    if found["recall"]["all"] is not None:
        lines.append(
            "Recall at IoU 0.5: {all:.1f}% with all proposals, {gt5:.1f}% with GT5".format(**found["recall"])
        )
    lines += [f"Skipped: {count} ({reason})" for reason, count in found["skipped"].items()]
    lines += [f"Shared: {count} {what}" for what, count in found["shared"].items()]
    return found, "\n".join(lines)
