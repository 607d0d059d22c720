"""A store of random features with ASRL's shapes: 3.45 roles a query, 1.4 of them groundable, and 8 words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from vog.data.schema import Clip, Features, Layout, Query, Role
from vog.data.store import Store
from vog.data.writer import StoreWriter

GT5 = Layout({"name": "random"}, frames=10, proposals=5, proposal_width=2048, segment_width=3072)
P100 = replace(GT5, proposals=100)
BOXES_ONLY = replace(GT5, proposal_width=1, segment_width=1)

_ROLES = ("ARG0", "V", "ARG1", "ARG2", "ARGM-LOC")
_ROLE_COUNTS = {2: 0.1, 3: 0.5, 4: 0.25, 5: 0.15}
_WORDS, _LEMMAS, _SHARD_BYTES = 5000, 200, 1 << 28


def _features(rng: np.random.Generator, layout: Layout) -> Features:
    shape = layout.frames, layout.proposals
    corners = rng.uniform(0, 250, (*shape, 2))
    return Features(
        features=rng.random((*shape, layout.proposal_width), np.float32).astype(np.float16),
        segments=rng.random((layout.frames, layout.segment_width), np.float32).astype(np.float16),
        boxes=np.concatenate([corners, corners + rng.uniform(30, 150, (*shape, 2))], -1).astype(np.float32),
        scores=rng.random(shape, np.float32),
        counts=np.full(layout.frames, layout.proposals, np.int32),
    )


def make_store(url: str, layout: Layout, clips: int, queries: int, val_share: float = 0.25) -> Store:
    rng = np.random.default_rng(0)
    kinds = [_features(rng, layout) for _ in range(8)]  # timings do not depend on the values
    records = [Clip(f"c{i}", f"v{i}", 720, 405) for i in range(clips)]

    zipf = 1 / np.arange(1, _LEMMAS + 1)
    lemmas = rng.choice(_LEMMAS, (queries, len(_ROLES)), p=zipf / zipf.sum()).astype(str).tolist()
    counts = rng.choice(list(_ROLE_COUNTS), queries, p=list(_ROLE_COUNTS.values())).tolist()
    lengths = (1 + rng.poisson(1.86, (queries, len(_ROLES))).clip(max=7)).tolist()
    words = iter(rng.integers(_WORDS, size=sum(map(sum, lengths))).astype(str).tolist())
    second_box, frames = rng.random(queries) < 0.4 / 0.9, rng.integers(layout.frames, size=queries).tolist()
    made = []
    for i in range(queries):
        clip, roles = records[i % clips], []
        for slot, name in enumerate(_ROLES[: counts[i]]):
            length = 1 if name == "V" else lengths[i][slot]
            roles.append(Role(name, [next(words) for _ in range(length)], [lemmas[i][slot]]))
            if name == "ARG0" or (name == "ARG1" and second_box[i]):
                box = kinds[i % clips % len(kinds)].boxes[frames[i], slot].tolist()
                roles[-1].boxes, roles[-1].frames = [box], [frames[i]]
                clip.boxes.append(box)
                clip.frames.append(frames[i])
        made.append(Query(f"q{i}", clip.id, "val" if i % clips < val_share * clips else "train", "", roles))

    writer = StoreWriter(url, layout)
    items = [(clip.id, "", kinds[i % len(kinds)]) for i, clip in enumerate(records)]
    size = max(1, _SHARD_BYTES // kinds[0].features.nbytes)
    with ThreadPoolExecutor() as pool:
        list(pool.map(writer.write_shard, (items[start : start + size] for start in range(0, clips, size))))
    vocabulary = [str(word) for word in range(_WORDS)]
    return writer.finish(records, made, {clip.id: "" for clip in records}, vocabulary)
