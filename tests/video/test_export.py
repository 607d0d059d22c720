import json
from xml.etree import ElementTree

import motmetrics
import numpy as np
import pytest
from films import counting, film, number_of
from PIL import Image
from pycocotools.coco import COCO
from results import SENTENCE, query, throwing

from vog.errors import UserError
from vog.export import FORMATS, export
from vog.video.sources import open_video

ODD = f'{SENTENCE} <b a="&amp;">\x0b é'


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return open_video(film(tmp_path_factory.mktemp("export") / "a b.mp4", counting(20, (160, 120))))


@pytest.fixture
def result(video):
    found = throwing(video, ODD)
    found["queries"].append(query(ODD, [(0, 1)], ARG1=("A man", 0), V=("in",)))  # he is still one object
    return found


@pytest.fixture
def out(video, result, tmp_path):
    names = export(video, result, tmp_path / "out", FORMATS)
    assert {tmp_path / "out" / name for name in names} == set((tmp_path / "out").rglob("*.*"))
    return tmp_path / "out"


def shown(result, frames=range(20)):
    """The frame and the corners of each box."""
    boxes = (box for track in result["tracks"][:3] for box in track["boxes"])
    return sorted((box["frame"], *box["box"]) for box in boxes if box["frame"] in frames)


def test_pycocotools_reads_the_boxes_on_their_images(out, result):
    coco, read = COCO(out / "coco.json"), []
    for annotation in coco.anns.values():
        x, y, width, height = annotation["bbox"]
        picture = Image.open(out / "images" / coco.imgs[annotation["image_id"]]["file_name"])
        read.append((number_of(picture), x, y, x + width, y + height))
    assert sorted(read) == shown(result, range(2, 20, 4))
    labels = {
        one["attributes"]["phrase"]: coco.cats[one["category_id"]]["name"] for one in coco.anns.values()
    }
    assert labels == {"A man": "ARG0", "a hat": "thing", "a ball": "ARG1"}


def test_motmetrics_reads_the_tracks(out, result):
    rows = motmetrics.io.loadtxt(out / "mot/gt/gt.txt", "mot16").reset_index()
    rows[["X", "Y"]] += 1  # it takes 1 off as it reads, which TrackEval, CVAT and Datumaro do not
    read = [
        (row.FrameId - 1, row.X, row.Y, row.X + row.Width, row.Y + row.Height) for row in rows.itertuples()
    ]
    assert sorted(read) == shown(result)
    assert rows.groupby("Id").size().to_dict() == {1: 20, 2: 20, 3: 11}


def test_a_cvat_track_is_outside_where_it_is_hidden(out):
    man, _, ball = ElementTree.parse(out / "cvat.xml").findall("track")
    assert [box.get("frame") for box in ball if box.get("outside") == "1"] == ["6", "15"]
    assert [int(box.get("frame")) for box in man] == list(range(20))
    assert man.findtext("box/attribute[@name='sentence']") == ODD.replace("\x0b", " ")
    assert man.findtext("box/attribute[@name='roles']") == "ARG0 of throws, ARG1 of in"


def test_label_studio_counts_from_one_in_percent(out):
    [task] = json.loads((out / "label-studio.json").read_text())
    assert task["data"]["fps"] == 10 and task["data"]["video"].endswith("/a%20b.mp4")
    ball = task["predictions"][0]["result"][2]["value"]["sequence"]
    assert [keyframe["frame"] for keyframe in ball if not keyframe["enabled"]] == [6, 15]
    first = [ball[0][key] for key in ("frame", "x", "y", "width", "height")]
    assert first == pytest.approx([3, 120.5 / 1.6, 62 / 1.2, 29.5 / 1.6, 25])


def test_only_coco_json_is_written_unasked_and_an_unknown_name_writes_nothing(result, tmp_path):
    video = open_video(np.zeros((20, 120, 160, 3), np.uint8))
    with pytest.raises(UserError, match="'yolo' is unknown"):
        export(video, result, tmp_path, "coco, yolo")
    assert not list(tmp_path.iterdir())
    assert export(video, result, tmp_path) == ["coco.json"]
    assert "cvat.xml" in export(video, result | {"video": None, "things": []}, tmp_path, FORMATS)
