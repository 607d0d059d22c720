from itertools import pairwise, product

import av
import numpy as np
import pytest
from films import film
from PIL import Image, ImageColor

from vog import documents, files
from vog.data.boxes import iou
from vog.errors import UserError
from vog.ground.api import save
from vog.ground.linking import STAYING, best_path, link
from vog.ground.sampled_pictures import track
from vog.report.drawing import role_colour
from vog.video.sources import open_video

FRAMES = [{"frame": n, "time": n / 10} for n in (2, 6, 10)]
BOXES = [
    FRAMES[0] | {"box": [10, 20, 40, 50], "score": 0.5},
    FRAMES[1] | {"box": [30, 20, 60, 50], "score": 0.4},
]
MAN = {"role": "ARG0", "text": "a man", "groundable": True, "found": True, "boxes": BOXES}


@pytest.fixture
def result(tmp_path):
    video = film(tmp_path / "a.mkv", [Image.new("RGB", (81, 61))] * 12, codec="ffv1")
    ball = {"role": "ARG1", "text": "a ball", "groundable": True, "found": False, "boxes": []}
    facts = {"video": video, "width": 81, "height": 61, "start": 0.1, "end": 1.2, "method": "zero-shot"}
    return facts | {"frames": FRAMES, "queries": [{"verb": "throws", "roles": [MAN, ball]}]}


@pytest.mark.parametrize("seed", range(10))
def test_the_path_is_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    scores = random.random((5, 3)) * (random.random((5, 3)) < 0.6)
    boxes = np.sort(random.random((5, 3, 2, 2)), axis=2).reshape(5, 3, 4)

    def worth(path):
        overlaps = sum(iou(boxes[a], boxes[b]) for a, b in pairwise(path))
        return sum(np.log(scores[step]) for step in path) + STAYING * overlaps

    choices = [[(frame, p) for p in np.flatnonzero(row)] for frame, row in enumerate(scores) if row.any()]
    assert best_path(scores, boxes) == dict(max(product(*choices), key=worth))


def test_two_roles_do_not_share_an_object():
    boxes = np.array([[[0, 0, 10, 10], [0, 0, 10, 11], [20, 0, 30, 10]]])
    assert link(np.array([[[0.9, 0.8, 0.1]]] * 3), boxes) == [{0: 0}, {0: 2}, {}]


def test_a_box_slides_between_frames_and_leaves_where_it_is_not_found():
    box_at = track(MAN, FRAMES)
    assert [box_at(time)[0] for time in (0, 0.3, 0.7)] == pytest.approx([10, 15, 30])
    assert box_at(0.9) is None


def test_the_outputs(result, tmp_path):
    out = tmp_path / "out"
    save(result, str(out))
    assert documents.read_json(str(out / "result.json")) == result
    coco = documents.read_json(str(out / "coco.json"))
    assert [(a["image_id"], a["bbox"]) for a in coco["annotations"]] == [
        (3, [10, 20, 30, 30]),
        (7, [30, 20, 30, 30]),
    ]
    assert [image["id"] for image in coco["images"]] == [3, 7, 11]
    assert Image.open(out / "sheet.jpg").width == 3 * 400

    with av.open(str(out / "overlay.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    data = (out / "overlay.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    overlay = open_video(str(out / "overlay.mp4"))
    assert overlay.times == pytest.approx(np.arange(11) / 10)
    assert overlay.duration == pytest.approx(1.1)
    [halfway] = overlay.read([3])
    edge = halfway.getpixel((round(20 * 640 / 81) + 1, 280))
    assert edge == pytest.approx(ImageColor.getrgb(role_colour("ARG0")), abs=30)

    save(result, str(out), overlay=False)
    assert not (out / "overlay.mp4").exists()


def test_a_folder_with_other_files_is_left_alone(result, tmp_path):
    with pytest.raises(UserError, match="did not write"):
        save(result, str(tmp_path))
    assert files.listdir(str(tmp_path)) == ["a.mkv"]
