"""The result of `vog ground`, or a hit of `vog search`: the tracks that its pictures show."""

from collections.abc import Iterator
from typing import Any

from vog.video.labels.tracks import Labelled, expecting


def read(url: str, result: dict[str, Any]) -> Iterator[Labelled]:
    with expecting(url, "`vog ground`"):
        clip = {key: result[key] for key in ("video", "start", "end")}
        if "tracks" in result:
            tracks = {track["id"]: track["boxes"] for track in result["tracks"]}
            shown = [(id, thing, tracks[id]) for thing in result["things"] for id in thing["shown"]]
        else:  # 0.1.0 has only each role's boxes
            roles = [query | role for query in result["queries"] for role in query["roles"]]
            shown = [(number, role, role["boxes"]) for number, role in enumerate(roles)]
        for id, thing, found in shown:
            where = f"{url}, track {id}"
            words = {"sentence": thing["sentence"], "phrase": thing["text"], "at": thing["start"]}
            boxes = [
                (f"{where}, frame {box['frame']}", {"frame": box["frame"], "box": box["box"]})
                for box in found
                if box["time"] < clip["end"] and (box["time"] >= clip["start"] or "tracks" not in result)
            ]
            yield Labelled(where, str(id), thing["text"], clip | words, boxes)
