import re

import layouts
import pytest

from vog.errors import UserError
from vog.video.annotations import read_annotations
from vog.video.clips import sample_clips


def drawn(clip, frames=4):
    """The words, the frame and the corners of each box, as a store gets them."""
    sampled = sample_clips([clip], frames)[clip.id]
    assert not sampled.outside and not sampled.mistakes
    return [
        (one.text[slice(*box.given.span)], box.frame, *(round(x, 6) for x in box.corners))
        for one, boxes in zip(clip.sentences, sampled.drawn, strict=True)
        for box in boxes
    ]


@pytest.mark.parametrize("version", [1, 2])
def test_hcstvg(tmp_path, version):
    clips = read_annotations(layouts.hcstvg(tmp_path, version))
    assert [clip.split for clip in clips] == ["train", "train", "val", "test"]
    assert clips[0].source == clips[1].source == "a_c"
    assert drawn(clips[3]) == [("The man", 3 + n, 2 * n, 8, 2 * n + 40, 38) for n in range(4)]
    # Frame 7 is sampled too. It is close in time, but past the span.
    sampled = sample_clips(clips[:1], 20)[clips[0].id]
    assert sampled.clip.frames == [3, 4, 5, 6]


def test_vidstg(tmp_path):
    train, _, test = read_annotations(layouts.vidstg(tmp_path))
    assert drawn(test) == [
        *(("a child", n, n, 0, 40, 24) for n in range(6, 12)),
        *(("what", n, n, 18, 40, 42) for n in range(6, 12)),
    ]
    assert set(sample_clips([test], 100)[test.id].frames) == set(range(4, 16))
    assert [box[1] for box in drawn(train)] == [6, 8, 10, 11] * 2


def test_flickr_whose_photos_are_linked(tmp_path):
    root = layouts.flickr(tmp_path / "flickr")
    (root / "images").symlink_to((root / "flickr30k-images").rename(tmp_path / "photos"))
    clips = read_annotations(root)
    assert [clip.split for clip in clips] == ["train", "val", "test"]
    assert clips[1].sentences[0].text == "A man waves to a man at the beach ."
    left, right = (0, 0, 0, 10, 48), (0, 30, 0, 40, 48)
    assert drawn(clips[1]) == [("A man", *left), ("a man", *right), ("Two men", *left), ("Two men", *right)]


def test_a_missing_video_is_left_to_be_listed(tmp_path):
    (layouts.vidstg(tmp_path) / "vidor/video/0001/70.mp4").unlink()
    clip = read_annotations(tmp_path)[0]
    assert "0001/70.mp4" in sample_clips([clip], 1)[clip.id]


@pytest.mark.parametrize(
    ("make", "name", "text", "message"),
    [
        (layouts.vidstg, "vidor/training/0001/71.json", None, "has no 71.json. Unpack VidOR's"),
        (layouts.vidstg, "annotations/val_annotations.json", '[{"vid": 71}]', "entry 1 is not as VidSTG"),
        (layouts.vidstg, "annotations/val_annotations.json", "3", "is not as VidSTG"),
        (layouts.flickr, "Annotations/2.xml", "<a>\n<object><bndbox/></object></a>", "2.xml, line 2 is not"),
        (layouts.flickr, "Sentences/2.txt", "A man .\n[/EN#1/people A man .", "2.txt, line 2"),
        (layouts.flickr, "copy/val.txt", "2", "has both copy/val.txt and val.txt"),
        (lambda root: root, "test.json", '{"1_a.mp4": {"bbox": []}}', "1_a.mp4 is not as HC-STVG has it"),
        (lambda root: root, "notes.txt", "", "is a folder, but not of HC-STVG"),
    ],
)
def test_a_broken_download_names_its_place(tmp_path, make, name, text, message):
    path = layouts.put(make(tmp_path) / name, text)
    if text is None:
        path.unlink()
    with pytest.raises(UserError, match=re.escape(message)):
        read_annotations(tmp_path)
