"""Grounding with the real networks, on real clips."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
from films import film, needs_models
from PIL import Image

from vog import documents, files
from vog.cli import main
from vog.data.boxes import iou
from vog.data.schema import Layout
from vog.errors import UserError
from vog.ground.api import ground
from vog.ground.grounder import VideoGrounder
from vog.recipes import load_config
from vog.run import BEST, Run
from vog.video.decode import Video
from vog.video.extractor import describe
from vog.video.sources import open_video

pytestmark = needs_models


@pytest.fixture(scope="module")
def grounder():
    return VideoGrounder(frames=1)


@pytest.fixture(scope="module")
def wrestlers(test_data):
    return test_data / "data/clips/arm_wrestling.mp4"


def boxes(result, query=0):
    return {
        role["role"]: role["boxes"][0]["box"] for role in result["queries"][query]["roles"] if role["found"]
    }


def test_the_words_choose_between_people(grounder, test_data):
    sentences = ["a woman in a teal jacket", "A man in an olive green coat feeds a horse."]
    result = grounder(test_data / "data/clips/store_aisle.mp4", sentences, end=1)
    woman, man = boxes(result, 0), boxes(result, 1)
    assert result["method"] == "zero-shot"
    assert woman["ARG0"] == pytest.approx([338, 80, 412, 268], abs=20)
    assert man["ARG0"][0] < woman["ARG0"][0] - 40
    assert man.keys() == {"ARG0"}


def test_left_and_right_are_the_sides_of_the_picture(grounder, test_data):
    result = grounder(test_data / "data/clips/bottle.mp4", ["the left bottle", "the right bottle"], end=1)
    assert boxes(result, 0)["ARG0"][2] < 150 < 480 < boxes(result, 1)["ARG0"][0]


@pytest.mark.parametrize(
    "sentence, queries",
    [
        ("a man in a white shirt", 1),
        ("The man is strong.", 1),
        ("[ARG0: a man] [V: throws] [ARG1: a ball]", 1),
        ("A MAN HOLDS A HAND", 1),
        ("The man grips José\u2019s \u201czorblax\u201d. He smiles.", 2),
    ],
)
def test_the_man_is_found_however_he_is_written(grounder, wrestlers, sentence, queries):
    result = grounder(wrestlers, sentence)
    assert [query["roles"][0]["found"] for query in result["queries"]] == [True] * queries


def test_a_further_sentence_extracts_nothing(grounder, wrestlers, monkeypatch):
    first = grounder(wrestlers, "a man")
    monkeypatch.delattr(Video, "read")
    assert grounder(wrestlers, "a man") == first


def test_boxes_land_on_the_object_in_a_turned_video_with_wide_pixels(grounder, wrestlers, tmp_path):
    sentence = "a man in a white shirt"
    upright = grounder(wrestlers, sentence)
    [picture] = open_video(str(wrestlers)).read([upright["frames"][0]["frame"]])
    tall = Image.new("RGB", (340, 512))
    tall.paste(picture, (0, 256))
    stored = tall.rotate(90, expand=True).resize((256, 340))
    turned = grounder(film(tmp_path / "a.mov", [stored], turn=(270,), aspect=Fraction(2)), sentence)
    assert (turned["width"], turned["height"]) == tall.size
    assert iou(np.array(boxes(turned)["ARG0"]) - [0, 256] * 2, np.array(boxes(upright)["ARG0"])) > 0.7


def test_windows_cover_the_range_and_a_blank_frame_has_no_box(grounder, wrestlers, tmp_path):
    [picture] = open_video(str(wrestlers)).read([80])
    blank = Image.new("RGB", picture.size)
    result = grounder(
        film(tmp_path / "a.mp4", [blank, picture, blank, blank], [0, 11, 22, 40]), "a man", 10, 30
    )
    assert [frame["time"] for frame in result["frames"]] == [11, 22]
    assert [box["frame"] for box in result["queries"][0]["roles"][0]["boxes"]] == [1]


def untrained_run(url, layout, recipe="demo", threshold=0.3):
    run = Run(str(url), load_config(recipe), layout, ["<unknown>", "man"], "id", "store")
    run.save()
    run.write_checkpoint(BEST, run.new_model().state_dict(), {"strategy": "spat", "threshold": threshold})
    return run.url


@pytest.mark.parametrize("recipe", ["demo", "vognet-plus"])
def test_a_run_grounds_with_its_own_frames(wrestlers, tmp_path, capsys, recipe):
    run = untrained_run(tmp_path / "run", describe(2, 6), recipe)
    options = ["--model", run, "--threshold", "0", "--end", "0.5", "--json", "--out", str(tmp_path / "out")]
    main(["ground", str(wrestlers), "A man holds a hand.", *options])
    result = json.loads(capsys.readouterr().out)
    assert result["method"] == "trained"
    assert [len(role["boxes"]) for role in result["queries"][0]["roles"]] == [2, 0, 2]


def test_a_run_judges_each_verb_alone_and_finds_a_bare_noun(wrestlers, tmp_path):
    grounder = VideoGrounder(untrained_run(tmp_path / "run", describe(1, 6), "vognet-plus", 0.01))
    assert grounder.scorer.threshold == 0.05
    sentences = ["A man eats a pizza.", "A man holds a hand and eats a pizza."]
    grounder.scorer.threshold = 0
    alone, _, beside = grounder(wrestlers, sentences)["queries"]
    assert alone["roles"][0]["boxes"] == beside["roles"][0]["boxes"] != []

    grounder.scorer.threshold = 1  # the run itself finds nothing
    queries = grounder(wrestlers, ["a man", "a giraffe", "A man holds a hand."])["queries"]
    assert [query["roles"][0]["found"] for query in queries] == [True, False, False]


def test_mistakes_are_refused(wrestlers, tmp_path):
    asrl = untrained_run(tmp_path / "run", Layout({"name": "asrl"}, 10, 5, 8, 8))
    for sentence, settings, message in [
        ("a man", {"model": asrl}, "'asrl', which vog cannot run"),
        (" ", {}, "empty"),
        ("a man", {"frames": 0}, "frames=0"),
        ("a man", {"window": float("nan")}, "window=nan"),
        ("a man", {"threshold": 2}, "threshold=2"),
    ]:
        with pytest.raises(UserError, match=message):
            ground(str(wrestlers), [sentence], str(tmp_path / "out"), **settings)
    assert not (tmp_path / "out").exists()


def test_the_rest_of_a_folder_finishes_when_one_video_fails(wrestlers, tmp_path, ray_cluster):
    (folder := tmp_path / "vidéos").mkdir()
    shutil.copy(wrestlers, folder / "-a b.mp4")
    (folder / "empty.mp4").touch()
    (folder / "notes.md").touch()
    summary = ground(str(folder), ["a man"], str(tmp_path / "out"), overlay=False, frames=1)
    [done], [failed] = summary["videos"], summary["failures"]
    assert "ARG0" in boxes(documents.read_json(files.join(done["out"], "result.json")))
    assert "empty.mp4" in failed["error"]
    assert summary["ignored"] == ["notes.md"]
