import argparse
from typing import Any

from vog.cli import Commands

SHOWN_SPANS = 5


def register(commands: Commands) -> None:
    parser = commands.add(
        "ground",
        help="find the things of a sentence in a video, and when it happens",
        example='vog ground clip.mp4 "A man throws a ball." --out found',
        run=_ground,
    )
    add = parser.add_argument
    add("video", metavar="VIDEO", help="a video or picture, a folder of them, or a .txt file of paths")
    add("sentences", metavar="SENTENCE", nargs="+", help="plain, or as '[ARG0: a man] [V: runs]'")
    add("--out", metavar="DIR", required=True, help="for JSON, COCO JSON, a contact sheet and an overlay")
    add(
        "--export", default="", metavar="FORMATS", help="any of coco, cvat, mot and label-studio, with commas"
    )
    add("--model", metavar="RUN", help="a run trained on `vog data from-videos` (default: the shipped model)")
    add("--start", type=float, help="in seconds")
    add("--end", type=float, help="in seconds")
    add(
        "--frames",
        type=int,
        help="show the detector this many frames a window (default: where things change)",
    )
    add("--window", type=float, default=10.0, help="seconds, for --frames (default: 10)")
    add("--threshold", type=float, help="lower finds more, and more that is not there (default: 0.5)")
    add("--labeller", default="rules", help="rules, or a trained labeller's folder")
    add(
        "--no-tighten",
        dest="tighten",
        action="store_false",
        help="keep the detector's rougher boxes: quicker",
    )
    add("--no-overlay", dest="overlay", action="store_false", help="do not encode the overlay video")


def _ground(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from vog.ground.api import ground

    names = "start", "end", "overlay", "export", "model", "window", "frames", "threshold", "labeller"
    settings = {name: getattr(args, name) for name in (*names, "tighten")}
    result = ground(args.video, args.sentences, args.out, **settings)
    lines = [f"Model: {args.model}"] if args.model else []
    if "videos" in result:
        lines.append(f"Grounded {len(result['videos'])} videos; {len(result['failures'])} failed.")
        lines += [f"  {failure['error']}" for failure in result["failures"]]
        lines += [f"  Ignored {name}: it is not named like a video." for name in result["ignored"]]
    else:
        lines += _describe(result)
    return result, "\n".join([*lines, "", f"Wrote {args.out}"]).lstrip("\n")


def _describe(result: dict[str, Any]) -> list[str]:
    lines = []
    for query in result["queries"]:
        roles = " ".join(f"[{role['role']}: {role['text']}]" for role in query["roles"])
        when = ", ".join(
            f"{span['start']:.1f} to {span['end']:.1f} s" for span in query["spans"][:SHOWN_SPANS]
        )
        when += f" and {more} more" if (more := len(query["spans"]) - SHOWN_SPANS) > 0 else ""
        lines += ["", roles, f"  {when if query['found'] else 'not found'} ({query['score']:.2f})"]
    lines.append("")
    for thing in result["things"]:
        tracks = f"{len(thing['shown'])} track" + "s" * (len(thing["shown"]) > 1)
        lines.append(f"{thing['text']}: {tracks if thing['found'] else 'not found'} ({thing['score']:.2f})")
    if not any(query["found"] for query in result["queries"]):
        lines += [
            "",
            "No clause was found, so nothing is drawn. A --threshold below its score would draw it.",
        ]
    return lines
