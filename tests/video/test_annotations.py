import json
import re

import numpy as np
import pytest
from films import counting, film

from vog.errors import UserError
from vog.language.labeller import load_labeller
from vog.video.annotations import read_annotations
from vog.video.clips import sample_clips
from vog.video.queries import make_queries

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
        ({"start_time": 3}, "Write 'start'"),
        ({"edn": 3}, "Write 'end'"),
        ({"during": [3, 1]}, "start < end"),
        ({"boxes": [BOX | {"frame": True}]}, "must be a number"),
        ({"boxes": [BOX | {"occurrence": 2}]}, "no occurrence 2"),
        ({"boxes": [BOX | {"span": [13, 19]}]}, "'a ball', and not 'a man'"),
        ({"boxes": [BOX | {"span": [0, 4], "phrase": None}]}, "not whole words"),
        ({"sentence": " "}, "sentence is"),
        ({"video": None}, "one video"),
        ({"video": "https://example.invalid/a.mp4"}, "video is"),
        ({"split": "dev"}, "train.*val.*test"),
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


def sample(folder, count, *changes):
    return sample_clips(read(folder, *changes), count)["c1"]


def labels(sampled, sentence=0):
    """The frame that each label was drawn on, and the one that it labels."""
    boxes = sampled.drawn[sentence]
    return [(box.frame, sampled.frames[box.sampled]) for box in boxes if box.sampled is not None]


def test_every_mistake_is_listed_at_once(tmp_path):
    bad_boxes = [BOX | {"frame": -1, "box": [1, 2, 3]}, *[BOX | {"phrase": "a dog"}] * 3]
    lines = [json.dumps(LINE | change) for change in ({"split": 3, "boxes": bad_boxes}, {}, {"id": None})]
    (tmp_path / "a.jsonl").write_text("\n".join([lines[0], lines[1][:-1], lines[2]]))
    with pytest.raises(UserError) as error:
        read_annotations(tmp_path / "a.jsonl")
    expected = [
        "1: split",
        "1, box 1: box",
        "1, box 1: frame",
        "1, box 2: .*a dog",
        "2 is not valid",
        "3: id",
    ]
    assert re.fullmatch(
        "6 mistakes:" + "".join(rf"\n.*a.jsonl, line {x}.*" for x in expected), str(error.value)
    )
    with pytest.raises(UserError, match="first 100 mistakes"):
        read(tmp_path, *[{"video": "ftp://x"}] * 150)


def test_a_box_says_which_words_it_is_for(tmp_path):
    def spans(*changes):
        [clip] = read(
            tmp_path, {"sentence": "A man throws a ball to a man.", "boxes": [BOX | x for x in changes]}
        )
        return [box.span for box in clip.sentences[0].boxes]

    first, second = (0, 5), (23, 28)
    assert spans({}, {"frame": 2}) == spans({"occurrence": 1}, {"occurrence": 1}) == [first, first]
    assert spans({}, {"occurrence": 2}) == spans({}, {"span": [22, 28], "phrase": None}) == [first, second]
    assert spans({"phrase": "a ball"}, {"phrase": "a ball"}) == [(13, 19)] * 2
    with pytest.raises(UserError, match=r"line 1, box 2: .*ambiguous.*occurrence"):
        spans({"phrase": "A man"}, {})


def test_dense_boxes_label_their_own_frames(tmp_path):
    film(tmp_path / "a.mp4", counting(40))
    dense = [BOX | {"frame": n, "box": [n, 0, 50, 40]} for n in range(45)]
    pair = [{"role": "ARG1", "time": 2.7, "box": [x, 0, 60, 9]} for x in (1, 2)]
    apart, off_screen = BOX | {"phrase": "a ball", "frame": 15}, BOX | {"frame": 15, "box": [64, 0, 99, 9]}
    sampled = sample(tmp_path, 2, {"end": 3, "boxes": [*dense, *pair, apart, off_screen]})
    assert sampled.clip.times == pytest.approx([0.7, 2.2])
    assert labels(sampled) == [(7, 7), (22, 22), (27, 22), (27, 22)]
    assert (sampled.outside, sampled.unlabelled, sampled.mistakes) == (14 + 1, 1, [])


def test_a_lone_box_draws_a_sampled_frame_to_itself(tmp_path):
    film(tmp_path / "a.mp4", counting(60), times=list(range(60)))
    sampled = sample(tmp_path, 5, {"boxes": [BOX | {"frame": None, "time": 27.5}]})
    assert sampled.frames == [6, 18, 27, 42, 54]
    assert labels(sampled) == [(27, 27)]


def test_a_box_labels_only_a_close_frame_in_its_sentences_time(tmp_path):
    film(tmp_path / "a.mp4", counting(40))
    rng = np.random.default_rng(0)
    for _ in range(30):
        first, last = sorted(rng.choice(40, 2, replace=False).tolist())
        drawn_on = rng.choice(40, rng.choice([1, 5, 40]), replace=False).tolist()
        line = {"during": [first / 10, last / 10], "boxes": [BOX | {"frame": n} for n in drawn_on]}
        found = labels(sample(tmp_path, rng.integers(1, 12), line))
        assert all(first <= labelled <= last and abs(labelled - own) <= 5 for own, labelled in found)
        assert bool(found) == any(first <= n <= last for n in drawn_on)


@pytest.mark.parametrize(
    "name, corners",
    [("0-1", [0.25, 0.5, 0.75, 1]), ("0-100", [25, 50, 75, 100]), ("0-1000", [250, 500, 750, 1000])],
)
def test_boxes_that_are_not_in_pixels_need_their_format_named(tmp_path, name, corners):
    counting(1)[0].save(tmp_path / "a.png")
    line = {"video": "a.png", "boxes": [{"phrase": "a man", "box": corners}]}
    assert sample(tmp_path, 1, line | {"box_format": name}).clip.boxes == [[16, 24, 48, 48]]
    with pytest.raises(UserError, match=r"line 1.*box_format"):
        clips = read(tmp_path, line)
        make_queries(clips, sample_clips(clips, 1), load_labeller())


def test_thousandths_in_large_pictures_show_over_many_lines(tmp_path):
    counting(1, (1920, 1080))[0].save(tmp_path / "a.jpg")
    lines = [
        {"video": "a.jpg", "boxes": [BOX | {"frame": 0, "box": [5, 5, 50 * n, 600]}]} for n in range(1, 22)
    ]
    clips = read(tmp_path, *lines)
    assert len(make_queries(clips, sample_clips(clips, 1), load_labeller()).queries) == 21
    clips = read(tmp_path, *lines[:-1])
    with pytest.raises(UserError, match="0 to 1,000"):
        make_queries(clips, sample_clips(clips, 1), load_labeller())


def test_mistakes_that_only_the_video_shows(tmp_path):
    film(tmp_path / "a.mp4", counting(10))
    first, second = sample(tmp_path, 1, {"boxes": [BOX | {"frame": None}]}, {"during": [5, 6]}).mistakes
    assert re.search("line 1: .*frame or time", first)
    assert re.search("line 2: during", second)


def test_tables_keep_every_box_with_its_words(tmp_path):
    film(tmp_path / "a.mp4", counting(10))
    boxes = [BOX | {"phrase": "a hat", "frame": n} for n in (1, 5)] + [BOX | {"phrase": None, "role": "ARG0"}]
    clips = read(tmp_path, {}, {"sentence": "A man in a hat runs.", "during": [0, 0.8], "boxes": boxes})
    tables = make_queries(clips, sample_clips(clips, 1), load_labeller()).tables
    assert tables["sentences"]["during"].to_pylist() == [None, [0, 0.8]]
    assert tables["drawn"].select(["sentence", "start", "end", "frame", "sampled"]).to_pydict() == {
        "sentence": [1, 1, 1],
        "start": [9, 9, 2],
        "end": [14, 14, 5],
        "frame": [1, 5, 1],
        "sampled": [None, 0, 0],
    }


def test_the_box_of_an_attached_thing_is_its_own_and_not_its_roles(tmp_path):
    film(tmp_path / "a.mp4", counting(3))
    clips = read(tmp_path, {"sentence": "A man in a hat runs.", "boxes": [BOX | {"phrase": "a hat"}]})
    made = make_queries(clips, sample_clips(clips, 1), load_labeller())
    assert (made.queries[0].roles[0].boxes, made.unused) == ([], 0)
    [things] = made.tables["things"]["things"].to_pylist()
    assert [(thing["words"], thing["boxes"]) for thing in things] == [("man", []), ("hat", [BOX["box"]])]


def test_the_key_follows_the_pictures_and_not_the_annotations(tmp_path):
    def key(**change):
        return sample_clips(read(tmp_path, change), 2)["c1"].key

    film(tmp_path / "a.mp4", counting(20))
    film(tmp_path / "copy.mp4", counting(20))
    film(tmp_path / "other.mp4", counting(20)[::-1])
    film(tmp_path / "turned.mp4", counting(20), turn=(180,))
    assert key() == key(video="copy.mp4", sentence="A man runs.", boxes=[BOX], split="val")
    assert len({key(), key(start=1), key(video="other.mp4"), key(video="turned.mp4")}) == 4
