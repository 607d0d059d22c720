import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from factories import checked_id, random_features
from faults import assert_survives
from films import counting, film, needs_models
from PIL import Image
from staged import RED, SIZE, block, stage

from vog.data.schema import Layout
from vog.data.store import Store
from vog.data.writer import StoreWriter
from vog.errors import UserError
from vog.language.labeller import load_labeller
from vog.video.annotations import read_annotations
from vog.video.clips import sample_clips
from vog.video.from_videos import extract_missing, from_videos, sample_videos
from vog.video.queries import make_queries


def annotate(folder, *lines):
    defaults = {"id": "a", "video": "a.mp4", "split": "train", "sentence": "A man throws a ball."}
    (folder / "a.jsonl").write_text("\n".join(json.dumps(defaults | line) for line in lines))
    return str(folder / "a.jsonl")


def queries_of(folder, *lines):
    film(folder / "a.mp4", counting(10))
    clips = read_annotations(annotate(folder, *lines))
    made = make_queries(clips, sample_clips(clips, 2), load_labeller())
    return made.queries, made.unused


def test_boxes_reach_their_roles_by_phrase_or_by_name(tmp_path):
    boxes = [
        {"phrase": "A MAN", "frame": 1, "box": [1, 1, 9, 9]},
        {"role": "ARG1", "time": 0.8, "box": [2, 2, 8, 8]},
    ]
    queries, unused = queries_of(tmp_path, {"boxes": boxes}, {"sentence": "[ARG0: He] [V: runs]"})
    assert [(query.id, query.sentence) for query in queries] == [
        ("a/0", "A man throws a ball."),
        ("a/1", "He runs"),
    ]
    assert [(role.name, role.boxes, role.frames) for role in queries[0].roles] == [
        ("ARG0", [[1, 1, 9, 9]], [0]),
        ("V", [], []),
        ("ARG1", [[2, 2, 8, 8]], [1]),
    ]
    assert unused == 0


def test_a_phrase_that_is_not_in_its_sentence_names_the_line(tmp_path):
    with pytest.raises(UserError, match=r"line 2.*'a dog' is not in"):
        queries_of(tmp_path, {}, {"boxes": [{"phrase": "a dog", "frame": 1, "box": [1, 1, 9, 9]}]})


@needs_models
def test_a_rerun_extracts_only_new_clips_and_failures_are_listed(tmp_path, ray_cluster):
    def shards():
        return set((tmp_path / "store/shards").glob("*.arrow"))

    film(tmp_path / "a.mp4", counting(10))
    (tmp_path / "empty.mp4").touch()
    out, broken = str(tmp_path / "store"), [{"id": "e", "video": "empty.mp4"}, {"id": "late", "start": 9}]
    store = from_videos(annotate(tmp_path, {}, *broken), out, frames=1, proposals=3)
    assert store.clip_ids == ["a"]
    assert store.notes["skipped"] == {"unreadable clips": 2}
    assert "empty.mp4" in store.notes["unreadable"]["e"]
    np.testing.assert_allclose(store.clip(0).times, [0.5])

    first = shards()
    changed = {"sentence": "A dog runs.", "split": "val"}
    store = from_videos(annotate(tmp_path, changed, {"id": "b", "end": 0.5}), out)  # its own settings
    assert store.clip_ids == ["a", "b"]
    assert store.query(0).sentence == "A dog runs."
    clauses = [text + end for text in ("a dog runs", "a man throws a ball") for end in ("", ".")]
    assert set(store.embeddings()) == {
        *(("clause", text) for text in (*clauses, "dog", "man", "ball", "run", "throw")),
        *(("noun", text) for text in ("dog", "man", "ball", "throw")),
    }
    assert store.table("things")["query"] == store.queries["id"]
    [added] = shards() - first
    assert [clip["id"] for clip in json.loads(added.with_suffix(".json").read_text())["clips"]] == ["b"]


@needs_models
def test_a_partial_file_drops_nothing_and_survives_faults(tmp_path, ray_cluster, monkeypatch):
    """With random numbers for the networks', and in this process, so that the shards' writes are hit too."""

    class RandomExtractor:
        def __init__(self, layout):
            self.layout = layout

        def __call__(self, pictures, motions):
            return random_features(np.random.default_rng(0), self.layout)

        def embed(self, texts):
            return {key: np.full(4, len(key[1]), np.float16) for key in texts}

    for module in "from_videos", "embeddings":
        monkeypatch.setattr(f"vog.video.{module}.Extractor", RandomExtractor)
        monkeypatch.setattr(f"vog.video.{module}.run_on_actors", lambda make, items, *_, **__: make()(items))
    film(tmp_path / "a.mp4", counting(10))
    out = tmp_path / "store"
    from_videos(Path(annotate(tmp_path, {"end": 0.5})), out, frames=2, proposals=2)
    shutil.copy(tmp_path / "a.mp4", tmp_path / "copy.mp4")
    with pytest.raises(UserError, match=r"a \(train\) and clip b \(test\) show the same pictures"):
        from_videos(annotate(tmp_path, {"id": "b", "video": "copy.mp4", "end": 0.5, "split": "test"}), out)

    added = annotate(tmp_path, {"id": "b", "start": 0.5, "split": "test", "sentence": "A dog runs."})
    assert_survives(lambda: from_videos(added, out), out, checked_id)
    store = Store(out)
    assert (store.clip_ids, store.clip(0).numbers) == (["a", "b"], [1, 3])
    assert store.notes["shared"] == {"source videos with clips in train and test": 1}
    (out / "texts.parquet").write_bytes(b"damaged")
    assert checked_id(from_videos(added, out).url) == store.id
    with pytest.raises(UserError, match=r"other features \(frames 2, not 3\)"):
        from_videos(added, out, frames=3)
    assert from_videos(added, out, replace=True).clip_ids == ["b"]


MOVING = Layout({"name": "moving", "motion": True}, 1, 2, 30, 4)


def test_the_same_sampled_frame_in_two_splits_is_a_leak_whatever_surrounds_it(tmp_path, ray_cluster):
    film(tmp_path / "a.mp4", counting(10))
    lines = {"start": 0.2, "end": 0.9}, {"id": "b", "start": 0.5, "end": 0.6, "split": "test"}
    with pytest.raises(UserError, match="show the same pictures"):
        sample_videos(read_annotations(annotate(tmp_path, *lines)), MOVING)


def test_motion_is_measured_at_the_annotated_rate(tmp_path, monkeypatch):
    (tmp_path / "frames").mkdir()
    for n in range(9):
        Image.fromarray(stage(0, [(RED, block(100, 40 + 2 * n))])).save(tmp_path / f"frames/{n}.png")
    seen = []

    def extract(pictures, motions):
        seen.append(motions[0].mean[..., 1][26:44, 54:64].mean() * SIZE[1])
        return random_features(np.random.default_rng(0), MOVING)

    monkeypatch.setattr("vog.video.from_videos.Extractor", lambda layout: extract)
    monkeypatch.setattr("vog.video.from_videos.run_on_actors", lambda make, items, *_, **__: make()(items))
    clips = read_annotations(annotate(tmp_path, {"video": "frames", "fps": 10}))
    extract_missing(StoreWriter(tmp_path / "store", MOVING), sample_clips(clips, 1, motion=True))
    assert seen == pytest.approx([2 * 10], rel=0.25)  # pixels a second
