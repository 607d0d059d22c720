import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from factories import checked_id
from faults import assert_survives
from PIL import Image

from vog.cli import main
from vog.data.check import recall
from vog.data.gather import gather
from vog.data.groups import evaluation_groups
from vog.demo import _with_stored, demo
from vog.errors import UserError
from vog.synth import build
from vog.synth.build import synthesize
from vog.synth.pixels import render
from vog.synth.scenes import HEIGHT, WIDTH


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("shapes"))
    for clips in 1000, 2000, 3000:  # a shard at a time needs no Ray
        store = synthesize(folder, clips)
    return store


def everything(store, clips):
    return gather(store, np.arange(clips)[:, None])


def test_a_store_grown_on_ray_equals_one_made_at_once(ray_cluster, tmp_path, monkeypatch):
    whole = synthesize(str(tmp_path / "whole"), 50)
    synthesize(str(tmp_path / "grown"), 10)
    monkeypatch.setattr(build, "SHARD_CLIPS", 25)
    grown = synthesize(str(tmp_path / "grown"), 50)
    assert (grown.id, len(grown.shard_names)) == (whole.id, 3)
    np.testing.assert_equal(everything(grown, 50), everything(whole, 50))
    other = synthesize(str(tmp_path / "other"), 50, seed=1)
    assert other.queries["sentence"] != whole.queries["sentence"]


def test_a_rerun_drops_clips_only_on_request(tmp_path):
    first = synthesize(tmp_path, 20)
    assert synthesize(tmp_path, 10).id == first.id
    with pytest.raises(UserError, match="another seed"):
        synthesize(tmp_path, 20, seed=1)
    assert len(synthesize(tmp_path, 10, replace=True).clips) == 10


def test_a_kill_or_a_full_disk_leaves_no_store_or_a_whole_one(tmp_path):
    assert_survives(lambda: synthesize(tmp_path / "new", 3), tmp_path / "new", checked_id)


def test_distractors_change_one_word(store):
    groups = evaluation_groups(store, "val", 4, "cs", target_first=True)
    words = np.array([sentence.split() for sentence in store.queries["sentence"].to_pylist()])[groups.clips]
    changed = words[:, 1:] != words[:, :1]  # [Q, 3 distractors, 5 words]
    one_of_each = (changed.sum(2) == 1).all(1) & (changed.any(1).sum(1) == 3)
    assert one_of_each.mean() > 0.9


def test_no_proposal_shows_the_whole_sentence(store):
    features = everything(store, 3000)["features"]
    sentences = defaultdict(set)
    for sentence, looks in zip(store.queries["sentence"].to_pylist(), features > 1.5, strict=True):
        for look in looks.reshape(-1, looks.shape[-1]):
            sentences[look.tobytes()].add(sentence)
    assert min(map(len, sentences.values())) > 1


def test_in_the_hard_set_a_partner_looks_like_a_bystander(store, tmp_path):
    hard, easy = everything(synthesize(str(tmp_path), 200, hard=True), 200), everything(store, 200)
    np.testing.assert_equal(hard["boxes"], easy["boxes"])
    looks = np.unique(hard["features"].reshape(-1, hard["features"].shape[-1]) > 1.5, axis=0)
    assert len(looks) == 4 * 2 + 1  # each noun with and without a face, and the backdrop


def test_proposals_are_noisy_but_mostly_good(store):
    assert 98 < recall(store)["all"] < 100


def test_frames_are_drawn_where_the_boxes_are(store):
    for row in range(20):
        actor = store.query(row).roles[0]
        for frame, (x1, y1, x2, y2) in zip(actor.frames, actor.boxes, strict=True):
            assert 0 <= x1 < x2 <= WIDTH and 0 <= y1 < y2 <= HEIGHT
            y, x = np.nonzero((np.array(render(store.clip_ids[row], frame)) == (246, 196, 83)).all(-1))
            assert len(x) > 200 and x1 <= x.min() < x.max() <= x2 and y1 <= y.min() < y.max() <= y2


def test_an_impossible_size_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match="--clips 0"):
        synthesize(str(tmp_path / "out"), 0)
    assert not (tmp_path / "out").exists()


def test_the_demo_ends_with_a_report(ray_cluster, tmp_path, capsys):
    main(["demo", "--out", str(tmp_path), "--clips", "100", "train.epochs=1", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["queries"], result["strategy"], result["threshold"]) == (10, "spat", 0.2)
    assert f"{result['top1']:.1f}" in Path(result["report"]).read_text(encoding="utf-8")
    assert Image.open(tmp_path / "run" / "example.png").width > 4 * WIDTH

    with pytest.raises(UserError, match="trained on 100 clips"):
        demo(tmp_path, 200)
    assert _with_stored(50, result["data"], result["run"]) == 100
