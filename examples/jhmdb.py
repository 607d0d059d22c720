"""Turn J-HMDB with sentences into an annotations file for `vog data from-videos`. See docs/plus.md.

python examples/jhmdb.py JHMDB_FOLDER SPLIT OUT.jsonl

The folder's annotations.jsonl has a line per clip: `id`, `video`, `sentence`, `action`, `n_frames`, `boxes`
(one per frame), `splits` (train or test, for splits 1 to 3) and `source_name` (the clip's name in HMDB).
"""

import json
import re
import sys
import zlib
from pathlib import Path

# Only the actor is boxed. It is every sentence's subject, and the first of these words.
ACTOR = re.compile(
    r"\b(man|woman|boy|girl|baby|kid|person|player|goalkeeper|dancer|bartender|soldier|Messi)\b"
)
VALIDATION_ONE_IN = 7


def convert(folder: Path, number: int) -> list[dict]:
    """Split 1, 2 or 3, with validation taken from its training part by source video."""
    lines = []
    for clip in map(json.loads, (folder / "annotations.jsonl").read_text().splitlines()):
        source, split = clip["source_name"].rsplit("_", 6)[0], clip["splits"][number - 1]
        if split == "train" and zlib.crc32(source.encode()) % VALIDATION_ONE_IN == 0:
            split = "val"
        actor = ACTOR.findall(clip["sentence"])[0]
        lines.append(
            {
                "id": clip["id"],
                "video": str(folder.resolve() / clip["video"]),
                "source": source,
                "split": split,
                "sentence": clip["sentence"],
                "boxes": [{"phrase": actor, "frame": n, "box": box} for n, box in enumerate(clip["boxes"])],
            }
        )
    return lines


if __name__ == "__main__":
    folder, number, out = sys.argv[1:]
    with Path(out).open("x") as file:
        file.writelines(json.dumps(line) + "\n" for line in convert(Path(folder), int(number)))
