import argparse
from typing import Any

from vog.cli import Commands


def register(commands: Commands) -> None:
    parser = commands.add(
        "data from-videos",
        help="make a store from your own videos, sentences and boxes",
        example="vog data from-videos annotations.jsonl data/mine --frames 4",
        run=_from_videos,
    )
    parser.add_argument(
        "annotations",
        metavar="ANNOTATIONS",
        help="JSON Lines, CSV, a labelling tool's file or a benchmark's folder",
    )
    parser.add_argument("out", metavar="OUT", help="the store; a rerun keeps its clips and settings")
    parser.add_argument("--frames", type=int, help="frames sampled from a clip (default: 10)")
    parser.add_argument("--proposals", type=int, help="boxes kept in a frame (default: 100)")
    parser.add_argument("--detector", help="an OWL-ViT model (default: google/owlvit-base-patch32)")
    parser.add_argument("--encoder", help="a SigLIP or CLIP model (default: google/siglip2-base-patch16-224)")
    parser.add_argument("--labeller", default="rules", help="rules, or a trained labeller's folder")
    add_replace_option(parser)


def add_replace_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replace", action="store_true", help="drop what the store holds beyond this input")


def _from_videos(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from vog.data.check import recall
    from vog.video.from_videos import from_videos

    options = "frames", "proposals", "detector", "encoder", "labeller", "replace"
    store = from_videos(args.annotations, args.out, **{name: getattr(args, name) for name in options})
    found: dict[str, Any] = {"store": store.url, "clips": len(store.clips), "queries": len(store.queries)}
    document: dict[str, Any] = found | {"recall": recall(store)} | store.notes
    lines = ["{store} holds {clips} clips and {queries} queries.".format(**found)]
    if document["recall"]["all"] is not None:
        lines.append(
            "Recall at IoU 0.5: {all:.1f}% with all proposals, {gt5:.1f}% with GT5".format(
                **document["recall"]
            )
        )
    lines += [f"Skipped {count} {what}" for what, count in store.notes["skipped"].items()]
    lines += [f"  {clip}: {why}" for clip, why in store.notes["unreadable"].items()]
    return document, "\n".join(lines)
