"""The figures of docs/shipped.md, through `VideoGrounder` at its defaults.

python examples/shipped_scores.py photos FLICKR_FOLDER          val.jsonl, laid out as for examples/shipped.py
python examples/shipped_scores.py reels JHMDB_FOLDER            test clips of split 1, joined end to end
python examples/shipped_scores.py fades JHMDB_FOLDER            the same, joined by cross-fades
python examples/shipped_scores.py search JHMDB_FOLDER           the same clips, indexed under other names
python examples/shipped_scores.py agents FOLDER                 cases.jsonl: `video`, `sentence`, `agent`
"""

import json
import random
import shutil
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import jhmdb
import numpy as np

from vog import Index, VideoGrounder
from vog.benchmarks.metrics import phrase_hit, tube_overlap, tube_scores
from vog.index.build import make_index
from vog.video.sources import open_video

FPS, FADE_FRAMES, REELS = 30, 8, 6


def read(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_text().splitlines()))


def percents(outcomes: dict[str, list]) -> dict[str, str]:
    return {name: f"{100 * np.mean(own):.1f} of {len(own)}" for name, own in outcomes.items()}


def _noun(phrase: dict) -> str:
    return phrase["text"].split()[-1].lower()


def false_captions(own: list[dict], rows: list[dict], draw: random.Random) -> dict[str, str]:
    """For a photo's first caption: another photo's with its subject noun, and itself with a thing swapped."""
    row, words = own[0], " ".join(one["sentence"] for one in own).lower()
    others = [one for one in rows if one["image"] != row["image"] and one["phrases"]]
    false, (subject, *rest) = {}, row["phrases"]
    if alike := [one for one in others if _noun(one["phrases"][0]) == _noun(subject)]:
        false["another photo's"] = draw.choice(alike)["sentence"]
    things = [one for other in others for one in other["phrases"][1:] if one["boxes"]]
    absent = [
        one
        for one in things
        if _noun(one) not in words and one["types"][0] in ("animals", "vehicles", "other")
    ]
    if boxed := [one for one in rest if one["boxes"]]:
        start, end = draw.choice(boxed)["span"]
        false["a thing swapped"] = (
            row["sentence"][:start] + draw.choice(absent)["text"] + row["sentence"][end:]
        )
    return false


def photos(grounder: VideoGrounder, folder: Path, rows: list[dict]) -> dict[str, list]:
    outcomes, draw = defaultdict(list), random.Random(0)
    for image, group in groupby(rows, lambda row: row["image"]):
        for row in (own := list(group)):
            result = grounder(folder / image, row["sentence"])
            outcomes["true caption found"].append(all(query["found"] for query in result.queries))
            found = {**result, "things": [one | {"tracks": one["shown"]} for one in result.things]}
            for phrase in (one for one in row["phrases"] if one["boxes"]):
                asked = row["sentence"], tuple(phrase["span"]), phrase["boxes"]
                outcomes["right"].append(right := phrase_hit(result, *asked).any_box)
                outcomes["right and found"].append(right and phrase_hit(found, *asked).any_box)
                outcomes["right among rivals"] += [right] * bool(phrase["rivals"])
        for kind, sentence in false_captions(own, rows, draw).items() if own[0]["phrases"] else ():
            outcomes[f"{kind} found"].append(
                all(one["found"] for one in grounder(folder / image, sentence).queries)
            )
    return outcomes


def join(clips: list[dict], folder: Path, fade: int) -> tuple[list[np.ndarray], list[dict]]:
    """The frames, and each clip's boxes by frame. A clip owns the half of a fade in which it prevails."""
    frames: list[np.ndarray] = []
    truths = []
    for clip in clips:
        own = [frame.rgb() for frame in open_video(folder / clip["video"]).frames()]
        start = max(len(frames) - fade, 0)
        for at in range(len(frames) - start):
            share = (at + 0.5) / fade
            own[at] = (share * own[at] + (1 - share) * frames[start + at]).astype(np.uint8)
        frames[start:] = own
        owned = range(fade // 2 * bool(truths), len(own) - fade // 2 * (clip is not clips[-1]))
        truths.append({start + at: [clip["boxes"][at]] for at in owned})
    return frames, truths


def reels(grounder: VideoGrounder, folder: Path, clips: list[dict], fade: int, count: int = REELS) -> dict:
    """Each reel has one clip of every action. The first reel's halves are asked each other's sentences."""
    by_action = defaultdict(list)
    for clip in random.Random(0).sample(clips, len(clips)):
        by_action[clip["action"]].append(clip)
    overlaps, outcomes = [], defaultdict(list)
    for number in range(count):
        chosen = [own[number % len(own)] for own in by_action.values()]
        random.Random(number).shuffle(chosen)
        frames, truths = join(chosen, folder, fade)
        video = open_video(frames, FPS)
        for clip, truth in zip(chosen, truths, strict=True):
            result, actor = grounder(video, clip["sentence"]), jhmdb.ACTOR.search(clip["sentence"])
            overlaps.append(tube_overlap(result, clip["sentence"], actor.span(), truth, video.times))
            outcomes["found"].append(result.queries[0]["found"])
        if not number:
            middle = min(truths[len(chosen) // 2]) / FPS
            for absent, part in (
                (chosen[len(chosen) // 2 :], (0, middle)),
                (chosen[: len(chosen) // 2], (middle, None)),
            ):
                outcomes["absent found"] += [
                    grounder(video, one["sentence"], *part).queries[0]["found"] for one in absent
                ]
    return tube_scores(overlaps) | percents(outcomes)


def first_hits(index: Index, clips: list[dict]) -> dict[str, list]:
    """A sentence with no hit counts as wrong. Each video is named after its place among the `clips`."""
    outcomes = defaultdict(list)
    for clip in clips:
        hits = index.search(clip["sentence"])[:1]
        outcomes["any hit"].append(bool(hits))
        outcomes["first hit"].append(
            any(clips[int(Path(x.video).stem)]["action"] == clip["action"] for x in hits)
        )
    return outcomes


def search(folder: Path, clips: list[dict]) -> dict[str, list]:
    with TemporaryDirectory() as videos, TemporaryDirectory() as index:
        for number, clip in enumerate(clips):
            shutil.copyfile(folder / clip["video"], f"{videos}/{number}.mp4")
        make_index(videos, index)
        return first_hits(Index(index), clips)


def agents(grounder: VideoGrounder, folder: Path) -> dict[str, list]:
    """Whether the agent's track lies on the stated side of the patient's."""
    right = []
    for case in read(folder / "cases.jsonl"):
        result = grounder(folder / case["video"], case["sentence"])
        agent, patient = (
            np.mean([box["box"][::2] for box in result.tracks[thing["tracks"][0]]["boxes"]])
            for thing in result.things[:2]
        )
        right.append(("left" if agent < patient else "right") == case["agent"])
    return {"agent": right}


if __name__ == "__main__":
    measure, folder, grounder = sys.argv[1], Path(sys.argv[2]), VideoGrounder()
    if measure == "photos":
        print(percents(photos(grounder, folder, read(folder / "val.jsonl"))))
    elif measure == "agents":
        print(percents(agents(grounder, folder)))
    else:
        tested = [clip for clip in read(folder / "annotations.jsonl") if clip["splits"][0] == "test"]
        fade = FADE_FRAMES * (measure == "fades")
        print(
            percents(search(folder, tested)) if measure == "search" else reels(grounder, folder, tested, fade)
        )
