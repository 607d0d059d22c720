import av
import numpy as np
import pytest
from films import film
from PIL import Image, ImageColor
from results import query, result, thing, throwing, track

from vog.ground.pictures import draw, write_overlay, write_sheet
from vog.report.drawing import Label, lettering, role_colour
from vog.report.painter import Painter
from vog.video.sources import open_video

GREY = Image.new("RGB", (160, 120), "#606060")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return open_video(film(tmp_path_factory.mktemp("pictures") / "a.mp4", [GREY] * 20))


def roles_in(picture):
    pixels = np.array(picture).astype(int)
    near = {
        role: abs(pixels - ImageColor.getrgb(role_colour(role))).max(-1) < 8 for role in ("ARG0", "ARG1", "")
    }
    return {role for role, close in near.items() if close.sum() > 50}


def test_roles_show_while_their_clause_lasts_and_their_track_is_seen(video):
    found = throwing(video)
    drawn = [roles_in(draw(GREY.resize((640, 480)), found, frame)) for frame in range(20)]
    assert [n for n, roles in enumerate(drawn) if "ARG0" in roles] == [*range(2, 10), *range(14, 18)]
    assert [n for n, roles in enumerate(drawn) if "ARG1" in roles] == [2, 3, 4, 5, 8, 9, 14]
    assert all(("" in roles) == ("ARG0" in roles) for roles in drawn)  # his hat
    assert draw(GREY, found, 15).getpixel((157, 3)) == GREY.getpixel((0, 0))  # the second guess
    found["queries"][0]["found"] = False
    assert draw(GREY, found, 4) == GREY


def test_a_photo_has_a_span_of_no_length():
    photo = open_video(GREY)
    clause = query("A man sits.", [(0, 0)], ARG0=("A man", 0), V=("sits",))
    boxes = [track(0, photo.times, {0: [-5, 30, 500, 90]})]
    assert roles_in(draw(GREY, result(photo, boxes, [thing("A man sits.", "A man", [0])], [clause]), 0))


def test_labels_keep_their_places_while_boxes_cross(video):
    sentence = "Two men pass."
    tracks = [
        track(0, video.times, {n: [5 * n, 40, 5 * n + 30, 90] for n in range(20)}),
        track(1, video.times, {n: [95 - 5 * n, 40, 125 - 5 * n, 90] for n in range(20)}),
    ]
    clause = query(sentence, [(0, 2)], ARG0=("Two men", 0), V=("pass",))
    painter = Painter(result(video, tracks, [thing(sentence, "Two men", [0, 1])], [clause]), (640, 480))
    labels = np.array([[patch.area for patch in painter.patches(frame)[-2:]] for frame in range(20)])
    assert (np.diff(labels, axis=0) == [[20, 0, 20, 0], [-20, 0, -20, 0]]).all()
    assert labels[0, 0, 3] <= labels[0, 1, 1]


def test_a_crowd_is_labelled_by_numbers(video):
    tracks = [track(id, video.times, {id: [0, 0, 9, 9], 9: [0, 0, 9, 9]}) for id in range(4)]
    painter = Painter(result(video, tracks, [thing("People", "People", [0, 1, 2, 3])], []), (640, 480))
    assert [patch.fill.text for patch in painter.patches(9)[-4:]] == ["#0", "#1", "#2", "#3"]


def test_letters_beyond_ascii_have_shapes_of_their_own():
    letters = "éèñßøłЖдλשم\U0010fffd"  # the last is in no font
    assert len({lettering(Label(letter, 20, "black")).tobytes() for letter in letters}) == len(letters)


@pytest.mark.parametrize("turn", [None, (90,)])
def test_the_overlay_is_what_draw_gives_under_a_caption(tmp_path, turn):
    times = [n / 10 + 0.03 * (n % 2) for n in range(20)]
    red = Image.new("RGB", (120, 160) if turn else (160, 120), "#c04020")
    video = open_video(film(tmp_path / "a.mp4", [red] * 20, times, turn=turn))
    found = throwing(video) | {"start": 0.15, "end": 1.2}
    write_overlay(video, found, tmp_path / "overlay.mp4")

    with av.open(str(tmp_path / "overlay.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    data = (tmp_path / "overlay.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    overlay = open_video(tmp_path / "overlay.mp4")
    assert overlay.times == pytest.approx(video.times[1:12] - video.times[1], abs=1e-4)
    top = overlay.height - 480
    for frame, picture in enumerate(overlay.read(range(11)), 1):
        wanted = draw(next(video.read([frame], (640, 480))), found, frame)
        error = abs(np.array(picture, int)[top:] - np.array(wanted))
        assert error.mean() < 3.5 and (error.max(-1) > 120).mean() < 0.002
        heading = np.array(picture.crop((0, 0, 640, top - 2)).convert("HSV"))
        assert (heading[..., 1] > 100).any() == (2 <= frame < 10)  # in colour only while it happens


def test_the_sheet_of_a_long_video_shows_a_short_event(tmp_path):
    video = open_video([GREY] * 400, fps=10)
    found = throwing(video) | {"frames": result(video, [], [], [], every=16)["frames"]}
    found["queries"][0]["spans"] = [{"start": 0.35, "end": 0.55, "score": 0.9}]
    write_sheet(video, found, tmp_path / "sheet.jpg")
    sheet = Image.open(tmp_path / "sheet.jpg")
    assert sheet.width == 5 * 400 and 4 * 300 < sheet.height < 5 * 300
    assert "ARG0" in roles_in(sheet.crop((400, sheet.height - 1200, 800, sheet.height - 900)))
