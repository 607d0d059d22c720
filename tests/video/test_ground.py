"""Grounding with the real networks, on real clips."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
from faults import assert_survives
from films import film, needs_models
from PIL import Image

from vog import Result, VideoGrounder, documents, files
from vog.cli import main
from vog.data.boxes import iou
from vog.data.schema import Layout
from vog.errors import UserError
from vog.ground.api import ground, save
from vog.perception.extractor import Extractor
from vog.perception.settings import describe
from vog.recipes import load_config
from vog.run import BEST, Run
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


def test_the_words_choose_between_people(test_data):
    sentences = ["a woman in a teal jacket", "A man in an olive green coat feeds a horse."]
    result = VideoGrounder()(test_data / "data/clips/store_aisle.mp4", sentences, end=1)
    woman, man = boxes(result, 0), boxes(result, 1)
    assert [query["found"] for query in result.queries] == [True, False]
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
    expected = VideoGrounder(frames=1)(wrestlers, "a white shirt")
    grounder(wrestlers, "a man")
    monkeypatch.delattr(Extractor, "regions")
    assert grounder(wrestlers, "a white shirt") == expected


def test_things_have_tracks_and_roles_point_at_them(wrestlers):
    sentence = "A man in a white shirt wrestles with a man. He has no giraffe."
    result = VideoGrounder()(wrestlers, sentence, end=1)
    assert json.loads(json.dumps(result)) == dict(result)
    assert [sentence[thing["start"] : thing["end"]] for thing in result.things[:2]] == [
        "A man",
        "a white shirt",
    ]
    assert result.queries[-1]["roles"][0]["things"] == [0]
    assert [thing["found"] for thing in result.things] == [True, True, True, False]
    man, shirt, other, giraffe = (result.tracks[thing["tracks"][0]]["boxes"] for thing in result.things)
    assert [box["frame"] for box in man] == list(open_video(wrestlers).numbers(0, 1))
    assert giraffe and not result.things[3]["shown"]
    first, second, worn = (np.array(track[0]["box"]) for track in (man, other, shirt))
    assert iou(first, second) < 0.3 and iou(first, worn) > iou(second, worn)


def test_the_bottle_that_is_lifted_is_the_one_that_the_hand_touches(test_data):
    result = VideoGrounder()(test_data / "data/clips/bottle.mp4", "A hand lifts a bottle.")
    for thing in result.things:
        assert max(box["box"][2] for box in result.tracks[thing["tracks"][0]]["boxes"]) < 200


def test_a_number_asks_for_as_many_tracks(grounder, wrestlers):
    assert len(grounder(wrestlers, "Two men hug.", end=1).things[0]["tracks"]) == 2


def test_a_picture_in_memory_is_grounded_drawn_and_saved(grounder, wrestlers, tmp_path):
    [picture] = open_video(wrestlers).read([80])
    result = grounder(picture, "a man")
    assert isinstance(result, Result) and result.video is None
    assert result.tracks == grounder(np.asarray(picture)[None], "a man").tracks
    assert result.picture() != picture and result._repr_png_().startswith(b"\x89PNG")
    result.save(tmp_path / "out", export="mot")
    assert documents.read_json(str(tmp_path / "out/result.json")) == result


def test_an_event_that_happens_twice_has_two_spans(wrestlers, test_data, tmp_path):
    men, bottles = (
        list(open_video(video).read(range(0, 30, 3), (320, 240)))
        for video in (wrestlers, test_data / "data/clips/bottle.mp4")
    )
    reel = film(tmp_path / "a.mp4", [*men, *bottles, *bottles[::-1], *men])
    result = VideoGrounder()(reel, ["Two men arm wrestle.", "Bottles of water stand on a table."])
    twice, once = (sorted((span["start"], span["end"]) for span in one["spans"]) for one in result.queries)
    assert (twice, once) == ([(0, 1), (3, 4)], [(1, 3)])
    for track in result.tracks:
        assert len({1 <= box["time"] < 3 for box in track["boxes"]}) == 1


def test_saving_leaves_the_old_result_or_the_new(grounder, wrestlers, tmp_path):
    save(grounder(wrestlers, "a man", end=0.1), tmp_path / "out", export="cvat")
    result = grounder(wrestlers, "a white shirt", end=0.1)
    assert assert_survives(lambda: save(result, tmp_path / "out", overlay=False), tmp_path / "out") > 5
    assert not (tmp_path / "out/overlay.mp4").exists()


def test_its_own_output_is_not_overwritten_as_an_input(grounder, wrestlers, tmp_path):
    save(grounder(wrestlers, "a man", end=0.1), tmp_path)
    before = (tmp_path / "overlay.mp4").read_bytes()
    with pytest.raises(UserError, match="is an input"):
        ground(tmp_path / "overlay.mp4", ["a man"], tmp_path)
    assert (tmp_path / "overlay.mp4").read_bytes() == before


def test_boxes_land_on_the_object_in_a_turned_video_with_wide_pixels(grounder, test_data, tmp_path):
    sentence = "the left bottle"
    [picture] = open_video(test_data / "data/clips/bottle.mp4").read([0], (340, 256))
    upright, tall = grounder(picture, sentence), Image.new("RGB", (340, 512))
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
    assert {11, 22} <= {frame["time"] for frame in result["frames"]}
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


def test_the_papers_model_leaves_a_bare_noun_to_the_detector(wrestlers, tmp_path):
    grounder = VideoGrounder(untrained_run(tmp_path / "run", describe(1, 6), "vognet-plus", 0.01))
    assert grounder.threshold == 0.05
    sentences = ["a man", "a giraffe"]
    queries = grounder(wrestlers, sentences)["queries"]
    assert [query["roles"][0]["found"] for query in queries] == [True, False]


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
