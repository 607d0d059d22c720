"""Read an index: find its likeliest chunks, and load those alone. K is keyframes, and S a view's width."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np

from vog import files
from vog.data.shards import ShardReader
from vog.index import entries
from vog.index.entries import Known
from vog.model.detections import appearance
from vog.perception.parts import Regions
from vog.tracking.chunks import Chunk, from_table

BLOCK = 256  # views are widened to floats this many at a time, which stay in the processor's cache


class Reader:
    """Chunks are numbered through the whole index. A passage is a range of them within one shot."""

    def __init__(self, url: files.Location) -> None:
        self.store = entries.open_index(url)
        self.clips, table = self.store.clips, self.store.table("chunks")
        self.videos: dict[str, list[Known]] = defaultdict(list)  # by key: copies of a video share one
        for known in entries.videos_of(self.store):
            self.videos[known.key].append(known)
        self.keys: list[str] = table["key"].to_pylist()
        self.shots, self.starts, counts = (table[name].to_numpy() for name in ("shot", "start", "keyframes"))
        self.rows = np.r_[0, counts.cumsum()]  # of each chunk's first clip
        self.firsts = {key: chunk for chunk, key in reversed(list(enumerate(self.keys)))}
        shape = len(self.clips), self.store.layout.segment_width
        data = table["views"].chunk(0).buffers()[2]
        self.views = np.frombuffer(data, np.int8, shape[0] * shape[1]).reshape(shape)  # [K, S]

    def likeness(self, clauses: np.ndarray) -> np.ndarray:
        """How well each chunk fits all of the embedded clauses [Q, S]. An event may fill only part."""
        asked = clauses.astype(np.float32).mean(axis=0) / entries.VIEW_LEVELS
        blocks = (self.views[at : at + BLOCK] for at in range(0, len(self.views), BLOCK))
        cosines = np.concatenate([block.astype(np.float32) @ asked for block in blocks])
        means = np.add.reduceat(cosines, self.rows[:-1]) / np.diff(self.rows)
        return (means + np.maximum.reduceat(cosines, self.rows[:-1])) / 2

    def passages(self, likeness: np.ndarray, count: int) -> list[range]:
        """The best `count` chunks, with neighbours joined so that an event is not cut in two."""
        passages: list[range] = []
        for chunk in sorted(np.argsort(-likeness, kind="stable")[:count].tolist()):
            same_shot = (
                self.keys[chunk - 1] == self.keys[chunk] and self.shots[chunk - 1] == self.shots[chunk]
            )
            joins = passages and passages[-1].stop == chunk and same_shot
            passages.append(range(passages.pop().start if joins else chunk, chunk + 1))
        return passages

    def span(self, passage: range) -> tuple[float, float]:
        key = self.keys[passage.start]
        is_last = self.keys[passage.stop : passage.stop + 1] != [key]
        end = self.videos[key][0].duration if is_last else self.starts[passage.stop]
        return float(self.starts[passage.start]), float(end)

    def chunks(self, passage: range, most: int) -> list[Chunk[Regions]]:
        """With at most `most` regions in a keyframe."""
        key, rows = self.keys[passage.start], self.rows[passage.start : passage.stop + 1]
        table = entries.read(self.store.url, key, [chunk - self.firsts[key] for chunk in passage])
        regions = iter(self._regions(range(rows[0], rows[-1]), most))
        return from_table(table, [list(islice(regions, count)) for count in np.diff(rows)])

    def _regions(self, rows: range, most: int) -> Sequence[Regions]:
        layout, found = self.store.layout, []
        shards = ShardReader(self.store.url, layout, self.clips[rows.start : rows.stop])
        for record in map(np.copy, shards.records(range(len(rows)))):
            count, segment = min(record["counts"][0], most), record["segments"][0]
            boxes, features, scores = (record[name][0, :count] for name in ("boxes", "features", "scores"))
            found.append(Regions(boxes, features, appearance(features, layout), scores, segment))
        return found
