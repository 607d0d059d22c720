import json
import shutil
from copy import deepcopy
from pathlib import Path

import h5py
import numpy as np
import pytest
from factories import checked_id
from faults import assert_survives
from films import counting, film, needs_models
from spacy.training import Alignment

from vog import documents
from vog.asrl.build import build_asrl
from vog.asrl.build_queries import label_segments
from vog.asrl.build_sources import align, read_segments
from vog.asrl.features import SETTINGS
from vog.asrl.release import CAPTIONS
from vog.data.gather import gather
from vog.errors import UserError
from vog.language.words import offsets, tokenize

MAN, BALL = [100, 100, 200, 400], [300, 200, 360, 240]


def segment(verb="throws"):
    """Made-up boxes in the format of ActivityNet-Entities."""
    return {
        "tokens": ["A", "man", "", "in", "a", "t", "shirt", verb, "a", "ball", "and", "he", "smiles"],
        "process_idx": [[1, 11], [9], [6]],
        "process_clss": [["man", "he"], ["ball"], ["shirt"]],
        "process_bnd_box": [MAN, BALL, MAN],
        "frame_ind": [2, 7, 2],
        "crowds": [0, 0, 0],
    }


def caption(verb="throws"):
    return f" A man,  in a t-shirt, {verb} a ball and he smiles."


def write(folder, name, document):
    (folder / name).write_text(json.dumps(document))
    return str(folder / name)


def video(*sentences, span=(0, 1)):
    return {"duration": 1.0, "timestamps": [span] * len(sentences), "sentences": sentences}


def entities_file(folder, segments):
    return write(folder, "e.json", {"annotations": {k: {"segments": v} for k, v in segments.items()}})


def test_alignment_agrees_with_spacy_where_that_works():
    sentence, tokens = "A man's ice-cream can't melt", ["a", "man", "'s", "ice-cream", "ca", "n't", "melt"]
    words = tokenize(sentence)
    places = offsets(sentence, words)
    theirs = Alignment.from_strings(tokens, words).x2y
    for i, (start, end) in enumerate(align(tokens, sentence)):
        assert [j for j, (a, b) in enumerate(places) if a < end and start < b] == theirs[i].tolist()


def test_alignment_survives_lost_letters_and_refuses_another_caption():
    sentence = "In the café, a woman waves at a man"
    tokens = ["In", "the", "caf", "", "a", "woman", "waves", "at", "a", "man", "cat"]
    spans = align(tokens, sentence)
    assert (spans[3], spans[5], spans[9], spans[10]) == (None, (15, 20), (32, 35), None)
    assert align(["A", "man", "skis"], sentence) == [None] * 3


def test_real_entities_words_align(test_data):
    skeleton = documents.read_json(str(next((test_data / "data/anet_entities").glob("*.gz"))))
    right = []
    for entry in skeleton["annotations"].values():
        for record in entry["segments"].values():
            # The test captions are not public, so one is made with known places, and a letter of its own.
            tokens, sentence, starts = record["tokens"], " \u201c", []
            for i, token in enumerate(tokens):
                starts.append(len(sentence))
                sentence += token + (" ", ", ", "  ", "-")[i % 4]
            spans = align(tokens, sentence + "é.")
            for i in {i for places in record["process_idx"] for i in places}:
                right.append(spans[i] == (starts[i], starts[i] + len(tokens[i])))
    assert len(right) > 20000 and np.mean(right) >= 0.995


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"process_idx": [[1, 11], [-1], [6]]}, "not among 13 tokens"),
        ({"frame_ind": [2, 10, 2]}, "less than 10"),
        ({"process_bnd_box": [MAN]}, "one box and one frame"),
        ({"process_bnd_box": [MAN, MAN, [0, 0, 1, float("nan")]]}, "finite"),
        ({"tokens": "A man"}, "must be a list"),
    ],
)
def test_bad_entities_name_their_video(tmp_path, change, cause):
    captions = write(tmp_path, "c.json", {"v_a": video(caption())})
    with pytest.raises(UserError, match=f"e.json, at v_a.*{cause}"):
        read_segments(captions, entities_file(tmp_path, {"v_a": {"0": segment() | change}}), None)


def test_queries_splits_and_groups_without_features(tmp_path, ray_cluster, monkeypatch):
    verbs = {f"v_{verb}": verb for verb in ["kicks", "holds", "lifts", "hits", "drops", "catches"]}
    train = {"v_a": video(caption(), "A dog is seen.", "The end", " ", "A cat jumps.", span=(1.01, 0))}
    val = {name: video(caption(verb), caption(verb)) for name, verb in verbs.items()}
    segments = {name: {"1": segment(verb), "0": segment(verb)} for name, verb in verbs.items()}
    segments["v_a"] = {"0": segment(), "4": segment(), "9": segment()}
    sources = write(tmp_path, "train.json", train), entities_file(tmp_path, segments)
    store = build_asrl(*sources, str(tmp_path / "store"), val=write(tmp_path, "val.json", val))

    throws, smiles = store.query(0), store.query(1)
    assert (throws.id, throws.split) == ("v_a_segment_00/0", "train")
    assert [(role.name, role.lemmas, role.boxes, role.frames) for role in throws.roles] == [
        ("ARG0", ["man", "he"], [MAN], [2]),
        ("V", ["throw"], [], []),
        ("ARG1", ["ball"], [BALL], [7]),
    ]
    assert (smiles.roles[0].lemmas, smiles.roles[0].boxes) == (["he", "man"], [MAN])
    assert store.clip(0).boxes == [MAN, BALL, MAN]
    assert store.notes["unaligned_words"] == {"v_a_segment_04": ["man", "he", "ball", "shirt"]}
    assert store.notes["skipped"] == {
        "captions that are empty or unreadable": 1,
        "captions with only verbs that the paper removes": 1,
        "captions without a verb that has a role": 1,
        "Entities segments without a caption": 1,
        "object words that are not in their caption": 4,
        "object words that no role took": 13,
    }
    assert store.notes["adjusted"]["spans that are reversed"] == 2

    halves = [set(store.clip_sources[store.query_clips[store.rows(split)]]) for split in ("val", "test")]
    assert [len(half) for half in halves] == [3, 3] and not halves[0] & halves[1]
    assert len(store.query(store.rows("val")[0]).contrastive) == 3
    with pytest.raises(UserError, match="no features"):
        gather(store, np.array([[0]]))

    assert build_asrl(*map(Path, sources), tmp_path / "store").id == store.id  # without --val, it stays
    with pytest.raises(UserError, match=r"train\.json and --val .*train\.json share 1 "):
        build_asrl(*sources, store.url, val=sources[0])

    labelled = label_segments(read_segments(*sources, None)[0], "rules")
    monkeypatch.setattr("vog.asrl.build.label_segments", lambda *_, **__: deepcopy(labelled))
    assert_survives(lambda: build_asrl(*sources, store.url, replace=True), store.url, checked_id)
    assert set(build_asrl(*sources, store.url, replace=True).queries["split"].to_pylist()) == {"train"}


def test_queries_join_the_release_s_features(tmp_path, pristine_release, asrl_store):
    release = shutil.copytree(pristine_release, tmp_path / "release")
    with h5py.File(release / SETTINGS["gt5"].box_file, "r+") as file:
        file["hw"][:] = 540, 720
    clip = asrl_store.clip(3)
    number = int(clip.id.rpartition("_")[2])
    entry = json.loads((release / CAPTIONS).read_text())[clip.source]
    entry["sentences"] = [caption()] * len(entry["timestamps"])
    sources = (
        write(tmp_path, "c.json", {clip.source: entry, "v_new": video(caption())}),
        entities_file(tmp_path, {clip.source: {number: segment()}, "v_new": {0: segment()}}),
        str(tmp_path / "store"),
    )
    with pytest.raises(UserError, match=r"v_new_segment_00.*--skip-missing"):
        build_asrl(*sources, release=str(release))
    store = build_asrl(*sources, release=str(release), skip_missing=True)
    assert store.clip_ids == [clip.id]
    assert store.notes["skipped"]["clips that the release does not list"] == 1
    assert store.query(0).roles[0].boxes == [[100, 75, 200, 300]] == store.clip(0).boxes[:1]
    ours, theirs = gather(store, np.array([[0]])), gather(asrl_store, np.array([[3]]))
    for name in "features", "segments", "boxes":
        np.testing.assert_array_equal(ours[name], theirs[name])


@needs_models
def test_queries_join_features_from_videos(tmp_path, ray_cluster):
    film(tmp_path / "a.mp4", counting(10, size=(72, 54)))
    sources = (
        write(tmp_path, "c.json", {"v_a": video(caption(), span=(0.5, 0.5)), "v_b": video(caption())}),
        entities_file(tmp_path, {"v_a": {0: segment()}, "v_b": {0: segment()}}),
        str(tmp_path / "store"),
    )
    with pytest.raises(UserError, match=r"v_b\n.*lacks these 1 videos"):
        build_asrl(*sources, videos=str(tmp_path))
    store = build_asrl(*sources, videos=str(tmp_path), skip_missing=True)
    np.testing.assert_allclose(store.query(0).roles[0].boxes, [[10, 10, 20, 40]])
    [shirt] = [
        thing for thing in store.table("things")["things"][0].as_py() if thing["noun"].endswith("shirt")
    ]
    np.testing.assert_allclose(shirt["boxes"], [[10, 10, 20, 40]])
    assert ("noun", shirt["words"]) in store.embeddings()
    assert store.notes["skipped"]["clips without a video"] == 1
    assert gather(store, np.array([[0]]))["valid"].any()
