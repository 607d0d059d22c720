"""Small random stores, built without Ray."""

import numpy as np

from vog.data.check import check
from vog.data.schema import OPEN_VOCABULARY, Clip, Features, Layout, Query, Role
from vog.data.texts import texts_of
from vog.data.writer import StoreWriter

NOUNS = ["man", "woman", "dog", "ball", "car", "child"]
VERBS = ["throw", "hold", "chase", "push"]


def random_features(rng, layout, ragged=True):
    shape = (layout.frames, layout.proposals)
    corners = rng.uniform(0, 60, (*shape, 2))
    counts = rng.integers(0 if ragged else layout.proposals, layout.proposals + 1, layout.frames)
    counts[0] = layout.proposals
    return Features(
        features=rng.standard_normal((*shape, layout.proposal_width), np.float32).astype(np.float16),
        segments=rng.standard_normal((layout.frames, layout.segment_width)).astype(np.float16),
        boxes=np.concatenate([corners, corners + rng.uniform(10, 40, (*shape, 2))], -1).astype(np.float32),
        scores=rng.random(shape, np.float32),
        counts=counts.astype(np.int32),
    )


def random_records(layout, clips=40, seed=0, ragged=True):
    """Clips, queries and features. Of every five clips, three train, one validates and one tests."""
    rng = np.random.default_rng(seed)
    records, queries, features = [], [], {}
    for index in range(clips):
        clip = Clip(f"c{index}", f"v{index}", 160, 120)
        own = features[clip.id] = random_features(rng, layout, ragged)
        roles = []
        for name in ["ARG0", "V", "ARG1", "ARGM-LOC"][: rng.integers(3, 5)]:
            word = str(rng.choice(VERBS if name == "V" else NOUNS))
            role = Role(name, [word] if name == "V" else ["a", word], [word])
            if name == "ARG0" or (name == "ARG1" and rng.random() < 0.6):
                frame = int(rng.choice(np.flatnonzero(own.counts)))
                role.boxes, role.frames = (
                    [own.boxes[frame, rng.integers(own.counts[frame])].tolist()],
                    [frame],
                )
                clip.boxes += role.boxes
                clip.frames += role.frames
            roles.append(role)
        sentence = " ".join(word for role in roles for word in role.words)
        split = ["train", "train", "train", "val", "test"][index % 5]
        queries.append(Query(f"q{index}", clip.id, split, sentence, roles))
        records.append(clip)
    return records, queries, features


def random_embeddings(layout, queries):
    rng, widths = (
        np.random.default_rng(0),
        {"clause": layout.segment_width, "noun": layout.proposal_width - 2},
    )
    keys = sorted({key for query in queries for key in texts_of(query)})
    vectors = (rng.standard_normal(widths[kind]) for kind, _ in keys)
    return {key: (x / np.linalg.norm(x)).astype(np.float16) for key, x in zip(keys, vectors, strict=True)}


def write_store(
    url, layout, clips, queries, features, shard_clips=16, vocabulary=None, replace=False, **options
):
    writer = StoreWriter(url, layout, replace)
    items = [(clip.id, "key", features[clip.id]) for clip in clips]
    for start in range(0, len(items), shard_clips):
        writer.write_shard(items[start : start + shard_clips])
    embeddings = random_embeddings(layout, queries) if layout.extractor["name"] == OPEN_VOCABULARY else None
    return writer.finish(
        clips, queries, dict.fromkeys(features, "key"), vocabulary, embeddings=embeddings, **options
    )


def marked_store(url, clips=300):
    """A store to learn from in a dozen steps: the first role's box can be told from its feature."""
    layout = Layout({"name": "marked"}, 1, 7, 2, 1)
    records, queries, features = random_records(layout, clips, ragged=False)
    for clip in records:
        own = features[clip.id]
        own.features[0, :, 0] = 9 * (own.boxes[0] == clip.boxes[0]).all(1)
    return write_store(url, layout, records, queries, features)


def checked_id(url):
    """A store's state, for `faults`."""
    return check(url)["id"]


def random_store(
    url,
    clips=40,
    frames=3,
    proposals=7,
    proposal_width=6,
    segment_width=5,
    seed=0,
    ragged=True,
    name="random",
):
    layout = Layout({"name": name}, frames, proposals, proposal_width, segment_width)
    return write_store(url, layout, *random_records(layout, clips, seed, ragged))
