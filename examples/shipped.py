"""Rebuild the shipped weights. docs/shipped.md describes the data.

python examples/shipped.py FLICKR_FOLDER JHMDB_FOLDER WORK_FOLDER

FLICKR_FOLDER has train.jsonl, with a line for each sentence of Flickr30k Entities' training split: `image`,
`sentence` and `phrases`. A phrase has `span`, `boxes`, and `rivals`: boxes of other things with its noun.
examples/jhmdb.py describes JHMDB_FOLDER. The finished run is copied to vog/shipped.
"""

import json
import shutil
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import jhmdb

from vog.recipes import load_config
from vog.run import BEST, SHIPPED, Run
from vog.training.api import train
from vog.video.from_videos import from_videos
from vog.video.sources import open_video

PHOTOS = 2400  # what one core extracts in under an hour
VALIDATION_PERCENT = 6


def photos(folder: Path, count: int = PHOTOS) -> list[dict]:
    """A fixed sample of the training photos, in which those with rivals are four times as likely."""
    rows = list(map(json.loads, (folder / "train.jsonl").read_text().splitlines()))
    contested = {row["image"] for row in rows for one in row["phrases"] if one["rivals"] and one["boxes"]}

    def lot(image: str) -> tuple[float, str]:
        return zlib.crc32(Path(image).stem.encode()) % 1000 / (4 if image in contested else 1), image

    chosen = set(sorted({row["image"] for row in rows}, key=lot)[:count])
    return [
        {
            "id": (name := Path(row["image"]).stem),
            "video": str(folder.resolve() / row["image"]),
            "split": "val" if zlib.crc32(f"dev{name}".encode()) % 100 < VALIDATION_PERCENT else "train",
            "sentence": row["sentence"],
            "boxes": [{"span": one["span"], "box": box} for one in row["phrases"] for box in one["boxes"]],
        }
        for row in rows
        if row["image"] in chosen
    ]


def halves(clip: dict) -> list[dict]:
    """The store keeps one frame of a clip, as of a photo, so each clip is given as two."""
    middle = open_video(clip["video"]).duration / 2
    return [
        clip | {"id": f"{clip['id']}-a", "end": middle},
        clip | {"id": f"{clip['id']}-b", "start": middle},
    ]


def annotations(flickr: Path, actions: Path, out: Path, count: int = PHOTOS) -> Path:
    clips = [half for clip in jhmdb.convert(actions, 1) if clip["split"] != "test" for half in halves(clip)]
    out.write_text("".join(json.dumps(line) + "\n" for line in photos(flickr, count) + clips))
    return out


def ship(run: Run) -> None:
    Path(SHIPPED).mkdir(exist_ok=True)
    shutil.copyfile(run.file(BEST), Path(SHIPPED, BEST))
    replace(run, url=SHIPPED, store_url="stores/shipped").save()


if __name__ == "__main__":
    flickr, actions, work = map(Path, sys.argv[1:])
    work.mkdir(parents=True, exist_ok=True)
    store = from_videos(annotations(flickr, actions, work / "annotations.jsonl"), work / "store", frames=1)
    train(load_config("shipped"), store, work / "run")
    ship(Run.open(work / "run"))
