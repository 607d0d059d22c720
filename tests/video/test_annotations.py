import json

import pytest
from films import counting, film

from vog.errors import UserError
from vog.video.annotations import read_annotations
from vog.video.clips import sample_clips

LINE = {"id": "c1", "video": "a.mp4", "split": "train", "sentence": "A man throws a ball."}
BOX = {"phrase": "a man", "frame": 1, "box": [1, 2, 30, 40]}


def read(folder, *changes):
    (folder / "a.jsonl").write_text("\n".join(json.dumps(LINE | change) for change in changes))
    return read_annotations(str(folder / "a.jsonl"))


def test_lines_of_one_id_share_a_clip(tmp_path):
    first, second = read(tmp_path, {}, {"id": "c2", "start": 1, "end": None}, {"sentence": "He runs."})
    assert [sentence.text for sentence in first.sentences] == ["A man throws a ball.", "He runs."]
    assert first.video == str(tmp_path / "a.mp4")
    assert first.source == second.source


@pytest.mark.parametrize(
    "change, message",
    [
        ({"bboxes": []}, "'bboxes' is unknown"),
        ({"sentence": " "}, "sentence is"),
        ({"video": None}, "one video"),
        ({"video": "https://example.invalid/a.mp4"}, "video is"),
        ({"split": "dev"}, "train, val, test"),
        ({"split": "test"}, "an earlier line"),
        ({"start": 2, "end": 2}, "not after its start"),
        ({"start": float("nan")}, "start is"),
        ({"boxes": [[1, 2, 3, 4]]}, "must be an object"),
        ({"boxes": [BOX | {"box": [30, 20, 10, 40]}]}, "x1 < x2"),
        ({"boxes": [BOX | {"frame": 1.5}]}, "whole number"),
        ({"boxes": [BOX | {"time": 1}]}, "one frame or time"),
        ({"boxes": [BOX | {"phrase": None}]}, "one phrase or role"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, change, message):
    with pytest.raises(UserError, match=f"line 2.*{message}"):
        read(tmp_path, {}, change)


def test_boxes_go_to_the_nearest_sampled_frame(tmp_path):
    film(tmp_path / "a.mp4", counting(40))
    dense = [BOX | {"frame": n, "box": [n, 0, 50, 40]} for n in range(45)]
    pair = [{"role": "ARG1", "time": 2.9, "box": [x, 0, 60, 9]} for x in (1, 2)]
    off_screen = [BOX | {"frame": 15, "box": [64, 0, 99, 9]}]
    clips = read(tmp_path, {"start": 1, "end": 3, "boxes": dense + pair + off_screen})
    sampled = sample_clips(clips, 2)["c1"]
    assert sampled.clip.times == [1.5, 2.5]
    assert [(box.box[0], frame) for box, frame in sampled.boxes[0]] == [(15, 0), (25, 1), (1, 1), (2, 1)]
    assert sampled.outside == 10 + 14 + 1


def test_the_key_follows_the_pictures_and_not_the_annotations(tmp_path):
    def key(**change):
        return sample_clips(read(tmp_path, change), 2)["c1"].key

    film(tmp_path / "a.mp4", counting(20))
    film(tmp_path / "copy.mp4", counting(20))
    film(tmp_path / "other.mp4", counting(20)[::-1])
    film(tmp_path / "turned.mp4", counting(20), turn=(180,))
    assert key() == key(video="copy.mp4", sentence="He runs.", boxes=[BOX], split="val")
    assert len({key(), key(start=1), key(video="other.mp4"), key(video="turned.mp4")}) == 4
