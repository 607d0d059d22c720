import zlib
from contextlib import nullcontext

import numpy as np
import pytest
from staged import find_blocks

from vog.data.schema import Layout
from vog.index import build, entries
from vog.model.detections import appearance
from vog.perception.parts import Regions


class BlockExtractor:
    """Features of the layout's shape, which depend on the picture alone."""

    seen = 0

    def __init__(self, layout):
        self.layout = layout

    def regions(self, keyframes):
        return (self._look(key.picture) for key in keyframes)

    def _look(self, picture):
        BlockExtractor.seen += 1
        boxes, random = find_blocks(picture).boxes, np.random.default_rng(zlib.crc32(picture.tobytes()))
        features = random.normal(size=(len(boxes), self.layout.proposal_width)).astype(np.float16)
        segment = random.normal(size=self.layout.segment_width).astype(np.float16)
        return Regions(boxes, features, appearance(features, self.layout), np.ones(len(boxes), "f4"), segment)


@pytest.fixture
def alone(monkeypatch):
    """Indexing in this process, with no Ray and no networks. tests/cluster/test_indexing.py has both."""

    def watch(writer, videos):
        watcher = build._Watcher(writer, build.torch.get_num_threads())
        return watcher([{"id": one.key} | vars(one) for one in videos])

    monkeypatch.setattr(build, "ray_session", nullcontext)
    monkeypatch.setattr(build, "_identify", lambda urls: list(map(entries.identify, urls)))
    monkeypatch.setattr(build, "_watch", watch)
    monkeypatch.setattr(build, "_layout", lambda model: Layout({"name": "blocks"}, 1, 3, 18, 64))
    monkeypatch.setattr(build, "Extractor", BlockExtractor)
    return BlockExtractor
