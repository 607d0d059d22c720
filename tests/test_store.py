import json
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from factories import random_records, random_store, write_store
from hypothesis import given
from hypothesis import strategies as st

from vog.cli import main
from vog.data.boxes import iou
from vog.data.check import check, recall
from vog.data.gather import gather, proposal_count
from vog.data.schema import Layout
from vog.data.store import FORMAT, Store
from vog.data.writer import StoreWriter
from vog.errors import UserError

LAYOUT = Layout({"name": "random", "size": (2, 2)}, frames=3, proposals=7, proposal_width=5, segment_width=3)


def expected_order(clip, features, frame, proposals):
    """The rule for choosing proposals, in plain Python."""
    real = list(range(features.counts[frame]))
    kept = 5 if proposals == "gt5" else 99 if proposals == "all" else int(proposals)
    if kept >= features.boxes.shape[1]:
        return real
    order = sorted(real, key=lambda p: -features.scores[frame, p])
    if proposals == "gt5" and real:
        boxes = [np.float32(box) for box, at in zip(clip.boxes, clip.frames, strict=True) if at == frame]
        order = [max(real, key=lambda p: iou(box, features.boxes[frame, p])) for box in boxes] + order
    return list(dict.fromkeys(order))[:kept]


@given(st.tuples(*[st.integers(1, 9)] * 4), st.sampled_from(["all", "gt5", "2", "20"]), st.integers(0, 99))
def test_gather_returns_what_was_written(shape, proposals, seed):
    layout, rng = Layout({"name": "random"}, *shape), np.random.default_rng(seed)
    clips, queries, features = random_records(layout, 5, seed)
    for clip in clips:  # up to eight more boxes, which may match nothing, or fill a frame
        for _ in range(rng.integers(9)):
            clip.boxes.append(np.sort(rng.uniform(0, 150, 4)).tolist())
            clip.frames.append(int(rng.integers(layout.frames)))
    groups = rng.integers(-1, 5, (2, 3))
    with tempfile.TemporaryDirectory() as folder:
        store = write_store(folder, layout, clips, queries, features, shard_clips=2)
        batch = gather(store, groups, proposals, empty=lambda shape, dtype: np.full(shape, 7, dtype))
    assert batch["valid"].shape == (2, 3, layout.frames, proposal_count(store.layout, proposals))
    expected = {name: np.zeros_like(array) for name, array in batch.items()}
    for b, c in np.argwhere(groups >= 0):
        clip = clips[groups[b, c]]
        own = features[clip.id]
        expected["segments"][b, c] = own.segments
        for frame in range(layout.frames):
            for place, chosen in enumerate(expected_order(clip, own, frame, proposals)):
                expected["features"][b, c, frame, place] = own.features[frame, chosen]
                expected["boxes"][b, c, frame, place] = own.boxes[frame, chosen]
                expected["valid"][b, c, frame, place] = True
    np.testing.assert_equal(batch, expected)


def test_records_come_back_as_objects_and_as_arrays(tmp_path):
    clips, queries, features = random_records(LAYOUT)
    for role in queries[0].roles:
        role.boxes, role.frames = [], []
    store = pickle.loads(pickle.dumps(write_store(tmp_path, LAYOUT, clips[::-1], queries, features)))
    roles = store.roles
    for row, query in enumerate(queries):
        assert store.query(row).roles == query.roles
        assert store.clip(store.query_clips[row]) == clips[row]
        for index, role in zip(range(*roles.offsets[row : row + 2]), query.roles, strict=True):
            words = roles.word_codes[slice(*roles.word_offsets[index : index + 2])]
            assert (roles.names[index], [roles.word_list[word] for word in words]) == (role.name, role.words)
            assert roles.boxes[slice(*roles.box_offsets[index : index + 2])].tolist() == role.boxes
    assert store.rows("train").tolist() == [row for row in range(1, 40) if row % 5 < 3]


def test_any_arrow_reader_opens_a_shard(tmp_path):
    clips, queries, features = random_records(LAYOUT, 3)
    store = write_store(tmp_path, LAYOUT, clips, queries, features)
    batch, metadata = pa.ipc.open_file(tmp_path / store.shard_names[0]).get_batch_with_custom_metadata(2)
    assert metadata["clip"] == b"c2"
    assert batch["features"][0].as_py() == features["c2"].features[0].tolist()


def test_fixed_distractors_are_kept_or_drawn_from_held_out_clips(tmp_path):
    clips, queries, features = random_records(LAYOUT)
    queries[3].contrastive = ["c8"]
    store = write_store(tmp_path, LAYOUT, clips, queries, features)
    assert (store.query(3).contrastive, store.query(0).contrastive) == (["c8"], None)
    held_out = {query.clip for query in queries if query.split != "train"}
    for query in map(store.query, store.rows("test")):
        for distractors in query.contrastive, query.random:
            assert len(set(distractors) & held_out - {query.clip}) == 3


@pytest.mark.parametrize("queries", [0, 1])
def test_a_store_of_one_clip_loads(tmp_path, queries):
    clips, (query,), features = random_records(LAYOUT, 1)
    store = write_store(tmp_path, LAYOUT, clips, [replace(query, split="val")][:queries], features)
    assert check(store.url)["queries"] == {"train": 0, "val": queries, "test": 0}


def test_the_id_follows_content_alone(tmp_path):
    clips, queries, features = random_records(LAYOUT, 10)
    first = write_store(tmp_path / "a", LAYOUT, clips, queries, features, 3)
    assert write_store(tmp_path / "b", LAYOUT, clips, queries, features, 7).id == first.id
    assert write_store(tmp_path / "c", LAYOUT, clips, queries[1:], features).id != first.id
    features["c4"].segments += 1
    assert write_store(tmp_path / "d", LAYOUT, clips, queries, features).id != first.id


def test_a_rerun_needs_only_new_changed_and_lost_clips(tmp_path):
    clips, queries, features = random_records(LAYOUT, 4)
    store = write_store(tmp_path, LAYOUT, clips, queries, features, 2)
    writer, keys = StoreWriter(store.url, LAYOUT), dict.fromkeys(features, "key")
    assert writer.missing(keys | {"c1": "changed", "new": "key"}) == ["c1", "new"]
    (tmp_path / store.clips["shard"][2].as_py()).write_bytes(b"cut")
    assert writer.missing(keys) == ["c2", "c3"]
    with pytest.raises(UserError, match="lacks the features of 2 clips"):
        writer.finish(clips, queries, keys)
    writer.write_shard((clip, "key", features[clip]) for clip in ("c2", "c3"))
    assert check(writer.finish(clips, queries, keys).url)["id"] == store.id


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c, q, f: q.append(replace(q[0], id="other", split="test")), "both train and test"),
        (lambda c, q, f: q.append(q[0]), "used twice"),
        (lambda c, q, f: q.append(replace(q[0], id="other", clip="gone")), "not in the store"),
        (lambda c, q, f: q.append(replace(q[0], id="other", split="dev")), "has the split 'dev'"),
        (lambda c, q, f: q[0].roles[0].frames.__setitem__(0, 3), "from 0 to 2"),
        (lambda c, q, f: f["c1"].features.fill(np.nan), "c1: its features .* not finite"),
        (lambda c, q, f: setattr(f["c1"], "segments", np.full((3, 3), 1e6)), "not finite as float16"),
        (lambda c, q, f: setattr(f["c1"], "segments", np.zeros(3)), "have shape"),
    ],
)
def test_bad_records_make_no_store(tmp_path, spoil, message):
    records = random_records(LAYOUT, 3)
    spoil(*records)
    with pytest.raises(UserError, match=message):
        write_store(tmp_path, LAYOUT, *records)
    with pytest.raises(UserError, match="not a finished store"):
        Store(str(tmp_path))
    assert not list(tmp_path.rglob("*.partial"))


def test_a_folder_of_other_files_or_features_is_refused(tmp_path):
    store = random_store(tmp_path / "store", 2)
    with pytest.raises(UserError, match="is not a store"):
        StoreWriter(str(tmp_path), LAYOUT)
    with pytest.raises(UserError, match="frames 3, not 4"):
        StoreWriter(store.url, replace(store.layout, frames=4))


@pytest.mark.parametrize("proposals", ["all", "gt5"])
@pytest.mark.parametrize("harm", ["truncated", "altered"])
def test_a_damaged_shard_is_named(tmp_path, harm, proposals):
    store = random_store(tmp_path, 2)
    shard, at = Path(store.url, store.shard_names[0]), store.clips["offset"][1].as_py() + 9
    data = shard.read_bytes()
    shard.write_bytes(data[:at] + (b"" if harm == "truncated" else bytes([data[at] ^ 1]) + data[at + 1 :]))
    for read in lambda: gather(store, np.array([[0, 1]]), proposals), lambda: check(store.url):
        with pytest.raises(UserError, match=f"{shard.name} is damaged.*{harm}"):
            read()


def test_a_changed_table_or_version_is_refused(tmp_path):
    store = random_store(tmp_path, 2)
    (tmp_path / "queries.parquet").write_bytes((tmp_path / "clips.parquet").read_bytes())
    with pytest.raises(UserError, match=r"queries\.parquet is damaged"):
        store.rows("train")
    (tmp_path / "manifest.json").write_text(json.dumps(FORMAT.seal(store.manifest) | {"version": 3}))
    with pytest.raises(UserError, match="up to version 2"):
        Store(store.url)


def test_recall_counts_boxes_that_a_proposal_reaches(tmp_path, capsys):
    (clip,), _, features = random_records(LAYOUT, 1)
    apart = [[10.0 * p, 0, 10 * p + 8, 8] for p in range(7)]
    features["c0"].boxes[0] = apart
    clip.boxes, clip.frames = [*apart, [0, 100, 9, 109]], [0] * 8
    assert recall(write_store(tmp_path, LAYOUT, [clip], [], features)) == {"all": 87.5, "gt5": 62.5}
    main(["data", "check", str(tmp_path)])
    assert "87.5% with all proposals, 62.5% with GT5" in capsys.readouterr().out
