"""Files of labelling tools, read as annotations."""

import json
import re
import shutil

import pytest
from films import counting, film
from results import SENTENCE, thing, throwing

from vog.errors import UserError
from vog.export import FORMATS, export
from vog.video.annotations import read_annotations
from vog.video.clips import sample_clips
from vog.video.sources import open_video

SECOND = "Two boys & a <man> watch a man."
GIVEN = {"video": "a.mp4", "sentence": "A man throws a ball.", "split": "val"}
MOVED = '62.8125, "y": 58.333333333333336, "width": 30.9375'
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><meta><task><source>a.mp4</source></task></meta>
<track id="0" label="person">
<box frame="3" outside="0" keyframe="1" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90.0"/>
<box frame="4" outside="1" keyframe="1" xtl="10" ytl="20" xbr="50" ybr="40"/>
</track>
<track id="1" label="ball"><box frame="5" outside="0" keyframe="0" xtl="1" ytl="2" xbr="3" ybr="4"/></track>
<track id="2" label="road"><polygon frame="0" points="1,2;3,4;5,0"/></track>
</annotations>"""


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Its rate varies."""
    times = [n / 10 + 0.03 * (n % 2) for n in range(20)]
    return open_video(film(tmp_path_factory.mktemp("labels") / "a.mp4", counting(20, (160, 120)), times))


@pytest.fixture
def folder(video, tmp_path):
    shutil.copy(video.url, tmp_path)
    return tmp_path


@pytest.fixture
def result(video, folder):
    found = throwing(video) | {"start": 0.2}
    found["things"].append(thing(SECOND, "a man", [7]))
    export(video, found, folder, FORMATS)
    (folder / "result.json").write_text(json.dumps(found))
    return found


def boxes_in(path):
    """The sentence, the words or role, the frame and the corners of each box, as a store gets them."""
    clips = read_annotations(path)
    sampled = sample_clips(clips, 4)
    return sorted(
        (
            one.text,
            box.given.role or one.text[slice(*box.given.span)],
            box.frame,
            *(round(x, 3) for x in box.corners),
        )
        for clip in clips
        for one, drawn in zip(clip.sentences, sampled[clip.id].drawn, strict=True)
        for box in drawn
    )


def named(folder, name, text=None, **keys):
    if text is not None:
        (folder / name).write_text(text)
    (folder / "line.jsonl").write_text(json.dumps({"boxes_file": name} | keys))
    return folder / "line.jsonl"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("result.json", "[120.5, 70,", "[100.5, 70,"),
        ("coco.json", "[120.5, 70.0, 29.5,", "[100.5, 70.0, 49.5,"),
        ("cvat.xml", 'xtl="120.5" ytl="70.0"', 'xtl="100.5" ytl="70.0"'),
        ("mot/gt/gt.txt", "120.5,70.0,29.5", "100.5,70.0,49.5"),
        ("label-studio.json", '75.3125, "y": 58.333333333333336, "width": 18.4375', MOVED),
    ],
)
def test_an_export_comes_back_with_a_moved_box(result, folder, name, old, new):
    text = (folder / name).read_text()
    assert text.count(old) == 1
    (folder / name).write_text(text.replace(old, new))
    tracks = {track["id"]: track["boxes"] for track in result["tracks"]}
    next(box for box in tracks[3] if box["frame"] == 10)["box"][0] = 100.5
    frames = range(2, 20, 4 if name == "coco.json" else 1)
    assert boxes_in(folder / name) == sorted(
        (one["sentence"], one["text"], box["frame"], *box["box"])
        for one in result["things"]
        for box in tracks[one["shown"][0]]
        if box["frame"] in frames
    )
    clips = read_annotations(folder / name)
    assert [(clip.split, clip.start) for clip in clips] == [("train", 0.2)] * 2
    assert {clip.split for clip in read_annotations(named(folder, name, split="val"))} == {"val"}


def test_an_object_that_was_added_in_the_tool_joins_the_sentence(video, folder):
    export(video, throwing(video), folder, ["cvat"])
    added = (
        '<track id="9" label="ARG1"><box frame="0" xtl="1" ytl="2" xbr="3" ybr="4"/></track></annotations>'
    )
    (folder / "cvat.xml").write_text((folder / "cvat.xml").read_text().replace("</annotations>", added))
    assert (SENTENCE, "ARG1", 0, 1, 2, 3, 4) in boxes_in(folder / "cvat.xml")


def test_a_file_from_cvat_says_what_it_lacks(folder):
    (folder / "task").mkdir()
    (folder / "task/annotations.xml").write_text(CVAT)
    shutil.make_archive(folder / "task", "zip", folder / "task")
    with pytest.raises(UserError, match=r'its video, its sentence or its split.*"boxes_file": ".*task\.zip"'):
        read_annotations(folder / "task.zip")
    with pytest.raises(UserError, match=r"annotations.xml, line 4: the label 'person'.*phrases"):
        read_annotations(named(folder, "task.zip", **GIVEN))
    assert [
        box[1:]
        for box in boxes_in(named(folder, "task.zip", **GIVEN, phrases={"person": "a man", "#1": "ball"}))
    ] == [
        ("A man", 3, 20, 10, 40, 50),
        ("ball", 5, 1, 2, 3, 4),
    ]


def test_mot_leaves_out_what_is_ignored_or_hidden(folder):
    rows = "1,1,10,20,30,40,1,1,0.5\n2,1,10,20,30,40,1,1,0\n1,2,1,1,5,5,0,1,1\n1,3,1,1,5,5,1,7,1\n"
    boxes = boxes_in(named(folder, "gt.txt", rows, **GIVEN, phrases={"class 1": "A man"}))
    assert [box[2:] for box in boxes] == [(0, 10, 20, 40, 60)]


def test_mot_reads_decimal_commas_and_never_shifts_a_column(folder):
    given = GIVEN | {"phrases": {"class 1": "A man"}}
    assert boxes_in(named(folder, "gt.txt", "1;1;10;20;30,5;4e1;1;1;1", **given))[0][2:] == (
        0,
        10,
        20,
        40.5,
        60,
    )
    with pytest.raises(UserError, match="line 1 is not as MOT"):
        read_annotations(named(folder, "gt.txt", "1,1,10,20,,40,1,1,1", **given))


def test_label_studio_slides_between_keyframes_at_its_own_rate(folder):
    def task(video, *keyframes):
        sequence = [
            {"frame": frame, "time": frame / 5, "enabled": on, "x": x, "y": 50, "width": 30, "height": -20}
            | more
            for frame, on, x, more in keyframes
        ]
        region = {
            "type": "videorectangle",
            "value": {"sequence": sequence, "framesCount": 7, "labels": ["ARG0"]},
        }
        return {"data": {"video": video}, "annotations": [{"result": [region]}], "predictions": [4]}

    ours = task(
        "/data/upload/1/0a1b2c3d-a.mp4", (1, True, 0, {}), (3, False, 20, {}), (6, True, 50, {"rotation": 90})
    )
    text = json.dumps([task("/data/upload/1/0a1b2c3d-b-a.mp4", (1, True, 0, {})), ours])
    assert [box[2:] for box in boxes_in(named(folder, "project.json", text, **GIVEN))] == [
        (0, 0, 36, 48, 60),
        (2, 16, 36, 64, 60),
        (4, 32, 36, 80, 60),
        (10, 80, 60, 104, 108),
        (12, 80, 60, 104, 108),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY b "c">]>\n<annotations>&b;</annotations>',
            "line 1: a DOCTYPE is not read",
        ),
        ("a.xml", CVAT[:-30], "line 8 is not valid XML"),
        ("a.xml", "\n" + CVAT.replace('xtl="1"', ""), "line 8 is not as CVAT has it: 'xtl' is missing"),
        ("a.txt", "1,1,1,1,5,5\n0,1,1,1,5,5", "line 2 is not as MOT has it: frames count from 1"),
        ("a.json", '{"images": [],\n"annotations": [', "line 2"),
        ("a.json", '{"images": [], "categories": [], "annotations": [{}]}', "annotation 1 is not as COCO"),
        ("a.zip", "not one", "cannot be unpacked"),
    ],
)
def test_a_broken_file_names_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=re.escape(message)):
        read_annotations(tmp_path / name)
