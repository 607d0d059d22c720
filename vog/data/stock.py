"""The features that a store's folder holds, finished or not: its shards, each with an index of its clips."""

import json
import re
import sys
from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vog import files, progress
from vog.data.shards import ADVICE, verify
from vog.formats import Damaged, Format

INDEX = Format("vog-shard", [dict], checksum_since=2, advice=ADVICE)
_OURS = re.compile(r"[0-9a-f]{32}\.(arrow|json)")
Place = dict[str, Any]  # a clip's `shard`, `offset` and `crc32`, and the shard's `file`: its size and SHA-256


def read_index(url: str) -> dict[tuple[str, str], Place]:
    """The place of each (clip id, key) in the shard that `url` describes."""
    shard = f"shards/{url.rpartition('/')[2].removesuffix('.json')}.arrow"
    try:
        index = INDEX.unseal({"format": INDEX.name, "version": 1} | json.loads(files.read(url)), url)
        file = {name: index["file"][name] for name in ("bytes", "sha256")}
        return {
            (clip["id"], clip["key"]): {
                "shard": shard,
                "offset": clip["offset"],
                "crc32": clip["crc32"],
                "file": file,
            }
            for clip in index["clips"]
        }
    except (ValueError, KeyError, TypeError) as error:
        raise INDEX.damaged(url, f"an entry is missing or wrong ({error})") from None


class Stock:
    """A shard counts once its index is written, and until it is found to be damaged."""

    def __init__(self, url: str) -> None:
        self.url, self.folder = url, files.subfolder(url, "shards")
        self._indexes: dict[str, dict[tuple[str, str], Place]] = {}
        self._sound: dict[str, bool] = {}  # by shard, for those that were read

    def __reduce__(self) -> tuple:
        return Stock, (self.url,)  # a worker needs none of what was read

    def _read(self, name: str) -> None:
        try:
            self._indexes[name] = read_index(files.join(self.folder, name))
        except Damaged:
            print(
                f"{files.join(self.folder, name)} is damaged, so its clips are not reused.", file=sys.stderr
            )
            self._indexes[name] = {}

    def _listed(self) -> list[tuple[tuple[str, str], Place]]:
        sizes = files.sizes(self.folder)
        names = [name for name in sorted(sizes) if _OURS.fullmatch(name) and name.endswith(".json")]
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self._read, [name for name in names if name not in self._indexes]))
        listed = [item for name in names for item in self._indexes[name].items()]
        for _, place in listed:
            if sizes.get(place["shard"].removeprefix("shards/")) != place["file"]["bytes"]:
                self._sound[place["shard"]] = False
        return listed

    def clip_ids(self) -> set[str]:
        """Every clip that was ever written here."""
        return {clip for (clip, _), _ in self._listed()}

    def places(self, keys: dict[str, str], verified: bool = False) -> dict[str, Place]:
        """Where those clips lie that are held under these keys. `verified` reads their shards whole."""
        found = [(clip, place) for (clip, key), place in self._listed() if keys.get(clip) == key]
        if verified:
            self.verify(place for _, place in found)
        return {clip: place for clip, place in found if self.is_sound(place)}

    def verify(self, places: Iterable[Place]) -> None:
        unread = {place["shard"]: place["file"] for place in places if place["shard"] not in self._sound}

        def read(shard: str) -> None:
            try:
                verify(files.join(self.url, shard), unread[shard])
            except Damaged:
                print(f"{files.join(self.url, shard)} is damaged, so it is not reused.", file=sys.stderr)
                self._sound[shard] = False
            else:
                self._sound[shard] = True

        with ThreadPoolExecutor(8) as pool:
            list(
                progress.bar(
                    pool.map(read, unread), desc="Verifying", unit="shard", total=len(unread), delay=2
                )
            )

    def is_sound(self, place: Place) -> bool:
        return self._sound.get(place["shard"], True)

    def tidy(self, used: Container[str]) -> None:
        """Remove what is damaged or unfinished. A sound shard stays even if unused, since it was dear."""
        whole = {place["shard"] for _, place in self._listed() if self.is_sound(place)}
        for name in filter(_OURS.fullmatch, files.sizes(self.folder)):
            shard = f"shards/{name.partition('.')[0]}.arrow"
            if shard not in whole and (shard not in used or name.endswith(".json")):
                files.remove(files.join(self.folder, name))
        files.remove_unfinished(self.folder)
