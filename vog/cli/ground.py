import argparse
from typing import Any

from vog.cli import Commands


def register(commands: Commands) -> None:
    parser = commands.add(
        "ground",
        help="find each role of a sentence in a video",
        example='vog ground clip.mp4 "A man throws a ball." --out found',
        run=_ground,
    )
    add = parser.add_argument
    add("video", metavar="VIDEO", help="a video or picture, a folder of them, or a .txt file of paths")
    add("sentences", metavar="SENTENCE", nargs="+", help="plain, or as '[ARG0: a man] [V: runs]'")
    add("--out", metavar="DIR", required=True, help="for JSON, COCO JSON, a contact sheet and an overlay")
    add("--model", metavar="RUN", help="a run trained on `vog data from-videos` (default: zero-shot)")
    add("--start", type=float, help="in seconds")
    add("--end", type=float, help="in seconds")
    add("--window", type=float, default=10.0, help="seconds that are grounded together (default: 10)")
    add("--frames", type=int, help="frames sampled from a window (default: 10, or the run's)")
    add("--threshold", type=float, help="lower finds more, and more that is not there")
    add("--labeller", default="rules", help="rules, or a trained labeller's folder")
    add("--no-overlay", dest="overlay", action="store_false", help="do not encode the overlay video")


def _ground(args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from vog.ground.api import ground

    names = "start", "end", "overlay", "model", "window", "frames", "threshold", "labeller"
    result = ground(args.video, args.sentences, args.out, **{name: getattr(args, name) for name in names})
    lines = ["Zero-shot: no trained run was used." if args.model is None else f"Model: {args.model}"]
    if "videos" in result:
        lines.append(f"Grounded {len(result['videos'])} videos; {len(result['failures'])} failed.")
        lines += [f"  {failure['error']}" for failure in result["failures"]]
        lines += [f"  Ignored {name}: it is not named like a video." for name in result["ignored"]]
    for query in result.get("queries", []):
        lines += ["", *(_role_line(role, len(result["frames"])) for role in query["roles"])]
    return result, "\n".join([*lines, "", f"Wrote {args.out}"])


def _role_line(role: dict[str, Any], frames: int) -> str:
    outcome = f"in {len(role['boxes'])} of {frames} frames" if role["found"] else "not found"
    return f"  {role['role']:<9} {role['text']}" + (f": {outcome}" if role["groundable"] else "")
