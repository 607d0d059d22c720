"""A rerun, a kill, a full disk or a flipped bit neither loses a store nor changes it unseen."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from factories import random_embeddings, random_records
from faults import assert_survives

from vog.data.check import check
from vog.data.gather import gather
from vog.data.schema import OPEN_VOCABULARY, Layout
from vog.data.store import Store
from vog.data.writer import StoreWriter
from vog.errors import UserError

LAYOUT = Layout({"name": OPEN_VOCABULARY}, frames=2, proposals=3, proposal_width=6, segment_width=5)
CLIPS, QUERIES, FEATURES = random_records(LAYOUT, 10)
EMBEDDINGS = random_embeddings(LAYOUT, QUERIES) | {("phrase", "a red hat"): np.ones(3, np.float32)}


def tracks(clips):
    rows = [
        {"clip": clip.id, "trail": [b"\0", clip.id.encode()], "at": {"box": (clip.boxes or [None])[0]}}
        for clip in clips
    ]
    return pa.Table.from_pylist(rows)


def importer(url, clips=CLIPS, queries=QUERIES, replace=False, **options):
    writer, keys = StoreWriter(url, LAYOUT, replace), {clip.id: "key" for clip in clips}
    missing = writer.missing(keys)
    for part in missing[:5], missing[5:]:
        writer.write_shard((clip, "key", FEATURES[clip]) for clip in part)
    options = {"embeddings": EMBEDDINGS, "tables": {"tracks": tracks(clips)}} | options
    return writer.finish(clips, [query for query in queries if query.clip in keys], keys, **options)


def read_all(url):
    """All that training and search read."""
    store = Store(url)
    features = gather(store, np.arange(len(store.clips))[None])["features"].tobytes()
    texts = {key: vector.tobytes() for key, vector in store.embeddings().items()}
    return (
        store.id,
        store.all_clips(),
        store.all_queries(),
        features,
        texts,
        store.table("tracks").to_pylist(),
    )


def flip(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)


def test_new_and_corrected_clips_give_the_store_of_the_whole_input(tmp_path, capsys):
    corrected = [*QUERIES[:3], replace(QUERIES[3], split="train"), *QUERIES[4:]]
    importer(tmp_path / "parts", CLIPS[:7])
    importer(tmp_path / "parts", [CLIPS[3], *CLIPS[7:]], corrected)
    assert "Kept: 6 stored clips" in capsys.readouterr().err
    assert read_all(tmp_path / "parts") == read_all(importer(tmp_path / "whole", queries=corrected).url)


def test_clips_go_only_when_asked(tmp_path):
    importer(tmp_path)
    store = importer(tmp_path, CLIPS[:1], drop=["c9"], embeddings=None)
    assert store.table("tracks")["clip"].to_pylist() == store.clip_ids == [f"c{n}" for n in range(9)]
    assert ("phrase", "a red hat") in store.embeddings()
    store = importer(tmp_path, CLIPS[:1], [], replace=True, tables={})
    assert (store.clip_ids, store.table_names, check(store.url)["clips"]) == (["c0"], [], 1)
    assert not (tmp_path / "tracks.parquet").exists()


def test_a_clip_does_not_lose_its_other_sentences_or_its_boxes(tmp_path):
    second = replace(QUERIES[0], id="second", sentence="He smiles")
    before = importer(tmp_path, queries=[*QUERIES, second]).id
    bare = replace(QUERIES[1], roles=[replace(role, boxes=[], frames=[]) for role in QUERIES[1].roles])
    unboxed = replace(CLIPS[1], boxes=[], frames=[])
    with pytest.raises(UserError, match=r"clips c0, c1 that this input would drop.*--replace"):
        importer(tmp_path, [CLIPS[0], unboxed], [second, bare])
    assert Store(tmp_path).id == before
    before = importer(tmp_path, CLIPS[1:2], [bare]).id  # its boxes are now of things that head no role
    with pytest.raises(UserError, match="clips c1 that this input would drop"):
        importer(tmp_path, [unboxed], [bare])
    assert Store(tmp_path).id == before


def test_the_id_covers_what_a_model_reads_by_value(tmp_path, monkeypatch):
    first = importer(tmp_path).id
    moved = [replace(clip, source=f"moved/{clip.source}", video="elsewhere") for clip in CLIPS]
    monkeypatch.setattr("pyarrow.parquet.write_table", partial(pq.write_table, row_group_size=3))
    chunked = pa.concat_tables([tracks(CLIPS)[:4], tracks(CLIPS)[4:]])
    same = importer(
        tmp_path, moved, embeddings=dict(reversed(EMBEDDINGS.items())), tables={"tracks": chunked}
    )
    assert same.id == first
    changes = [
        {"embeddings": EMBEDDINGS | {("phrase", "a red hat"): np.zeros(3)}},
        {"tables": {"tracks": tracks(CLIPS[::-1])}},
        {"clips": [replace(CLIPS[0], source="v1"), *CLIPS[1:]]},
    ]
    assert len({first, *(importer(tmp_path, **change).id for change in changes)}) == 4


def test_the_same_pictures_in_two_splits_are_refused_and_a_shared_source_is_counted(tmp_path, capsys):
    shown = [replace(clip, pictures=f"of {clip.id}", numbers=[3, 9]) for clip in CLIPS]
    store = importer(tmp_path, shown[:4])
    assert store.clip(0) == shown[0]
    with pytest.raises(UserError, match=r"c0 \(train\) and clip c4 \(test\) show the same pictures"):
        importer(tmp_path, [replace(shown[4], pictures="of c0")])
    store = importer(tmp_path, [replace(shown[4], source="v0"), replace(shown[5], pictures="of c0")])
    assert (
        store.notes["shared"]
        == check(store.url)["shared"]
        == {"source videos with clips in train and test": 1}
    )
    assert "1 source videos with clips in train and test" in capsys.readouterr().err
    assert [row for row, marks in enumerate(store.pictures) if marks & store.pictures[0]] == [0, 5]


def test_a_store_of_format_1_keeps_its_id_until_its_content_changes(tmp_path):
    shutil.copytree(Path(__file__).parent / "formats/v1/store", tmp_path / "store")
    old = Store(tmp_path / "store")
    clips, queries, pictures = old.all_clips(), old.all_queries(), old.pictures
    writer, keys = StoreWriter(old.url, old.layout), dict.fromkeys(old.clip_ids, "key")
    assert writer.missing(keys) == []
    for _ in range(2):
        assert writer.finish(clips[:3], queries[:3], keys).id == "d6adb739e604bd6b"
    new = writer.finish(clips[:1], [replace(queries[0], split="test")], keys)
    assert new.id != old.id and new.pictures == pictures
    with pytest.raises(UserError, match="changed while it was in use"):
        old.table("queries")


def test_a_kill_or_a_full_disk_leaves_the_old_store_or_the_new(tmp_path):
    importer(tmp_path, CLIPS[:4])
    changed = [replace(query, sentence=query.sentence.upper()) for query in QUERIES]
    assert assert_survives(lambda: importer(tmp_path, CLIPS[3:5], changed), tmp_path, read_all) > 15
    assert not [*tmp_path.glob(".*"), *tmp_path.glob("shards/.*")]


def test_any_flipped_bit_is_named_and_a_rerun_mends_it(tmp_path):
    rng, sound = np.random.default_rng(0), importer(tmp_path / "sound")
    expected = read_all(sound.url)
    names = sorted(path.relative_to(sound.url) for path in Path(sound.url).rglob("*.*"))
    assert len(names) == 10
    for number, name in enumerate(names * 3):
        store = shutil.copytree(sound.url, tmp_path / str(number))
        flip(store / name, rng.integers((store / name).stat().st_size))
        with pytest.raises(UserError, match=name.name):
            check(store)
        try:
            assert read_all(store) == expected  # a byte that training does not use
        except UserError as error:
            assert name.name in str(error)
        importer(store)
        assert read_all(store) == expected and check(store)["id"] == sound.id


@pytest.mark.parametrize(
    "name", ["manifest.json", "clips.parquet", "queries.parquet", "tracks.parquet", "shard"]
)
def test_a_part_of_the_input_says_what_it_cannot_mend(tmp_path, name):
    store = importer(tmp_path)
    flip(path := tmp_path / (store.clips["shard"][9].as_py() if name == "shard" else name))
    with pytest.raises(UserError, match=rf"{path.name} is damaged.*lacks the clips c8, c9\. .*--replace"):
        importer(tmp_path, CLIPS[:8])
    assert check(importer(tmp_path, CLIPS[:8], replace=True).url)["clips"] == 8
