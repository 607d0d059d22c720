import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.video.reformatter import ColorTrc
from films import counting, film, number_of
from PIL import Image, ImageOps

from vog.errors import UserError
from vog.video.decode import BadVideo
from vog.video.sources import open_video


def numbers(video, frames):
    return [number_of(picture) for picture in video.read(frames)]


def marked():
    picture = Image.new("RGB", (96, 48))
    picture.paste("white", (8, 8, 40, 24))
    return picture


def bright(picture):
    return picture.convert("L").point(lambda value: value > 127).getbbox()


@pytest.mark.parametrize(
    "name, codec, pixels",
    [
        ("-a vidéo 100%d.mp4", "libx264", "yuv420p"),
        ("a.gif", "gif", "rgb8"),
    ],
)
def test_any_frame_of_any_format_is_found(tmp_path, name, codec, pixels):
    video = open_video(film(tmp_path / name, counting(60), codec=codec, pixels=pixels))
    assert video.duration == pytest.approx(6)
    assert numbers(video, video.sample(0, 6, 3)) == [10, 30, 50]
    assert numbers(video, range(60)) == list(range(60))
    for frames in np.sort(np.random.default_rng(0).integers(0, 60, (10, 3))):
        assert numbers(video, frames) == frames.tolist()


@pytest.mark.parametrize("name, options", [("a.mp4", {}), ("a.mkv", {}), ("no-duration.mkv", {"live": "1"})])
def test_frames_are_chosen_by_time_from_the_first_frame(tmp_path, name, options):
    times = [0, 0.1, 0.2, 0.3, 2.0, 2.5, 3.9]
    video = open_video(film(tmp_path / name, counting(7), [7 + time for time in times], **options))
    frames = video.sample(0, 4, 4)
    assert numbers(video, frames) == [3, 3, 5, 5]
    assert video.times[frames] == pytest.approx([0.3, 0.3, 2.5, 2.5])


def test_a_short_video_repeats_frames(tmp_path):
    video = open_video(film(tmp_path / "a.mp4", counting(2)))
    assert numbers(video, video.sample(*video.span(None, 99), 4)) == [0, 0, 1, 1]
    with pytest.raises(UserError, match=r"0\.20 seconds"):
        video.span(5, None)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, degrees, mirrored):
    video = open_video(film(tmp_path / "a.mp4", [marked()] * 2, turn=(degrees, mirrored)))
    expected = marked().rotate(degrees, expand=True)
    expected = ImageOps.mirror(expected) if mirrored else expected
    [picture] = video.read([1])
    assert picture.size == (video.width, video.height) == expected.size
    assert bright(picture) == bright(expected)


def test_pixels_are_made_square_before_the_turn(tmp_path):
    video = open_video(film(tmp_path / "a.mp4", [marked()] * 2, turn=(90,), aspect=Fraction(2)))
    [picture] = video.read([0])
    assert picture.size == (48, 192)
    assert bright(picture) == pytest.approx((8, 112, 24, 176), abs=1)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_still_of_odd_size(tmp_path, name):
    counting(6, (65, 47))[5].save(tmp_path / name)
    video = open_video(str(tmp_path / name))
    assert (video.width, video.height) == (65, 47)
    assert numbers(video, video.sample(*video.span(None, None), 3)) == [5, 5, 5]


@pytest.mark.parametrize(
    "name, options", [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
@pytest.mark.parametrize("kept", [0, 0.8])
def test_an_empty_or_truncated_file_is_named(tmp_path, name, options, kept):
    path = Path(film(tmp_path / name, counting(60), **options))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=name):
        open_video(str(path))


def test_what_is_not_a_video_is_named(tmp_path):
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    (tmp_path / "page.mp4").write_text("<html>404</html>")
    (tmp_path / "folder").mkdir()
    film(tmp_path / "real.mp4", counting(2))
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    for name in "sound.wav", "page.mp4", "folder", "absent.mp4", "playlist.mp4":
        with pytest.raises(UserError, match=name):
            open_video(str(tmp_path / name))


def test_an_unknown_codec_is_a_fault_of_that_video(tmp_path):
    film(tmp_path / "a.avi", counting(3), codec="mpeg4")
    (tmp_path / "a.avi").write_bytes((tmp_path / "a.avi").read_bytes().replace(b"FMP4", b"QQQQ"))
    with pytest.raises(BadVideo, match="codec is unknown"):
        open_video(str(tmp_path / "a.avi"))


@pytest.mark.parametrize("transfer, white", [(ColorTrc.SMPTE2084, 0.58), (ColorTrc.ARIB_STD_B67, 0.75)])
def test_hdr_is_tone_mapped(tmp_path, transfer, white):
    """`white` is the signal of paper (BT.2408). Read as ordinary video, it is grey and colours are pale."""
    signals = np.array([[[white] * 3, [1, 1, 1], [0, 0, 0], [0.9 * white, 0.6 * white, 0.4 * white]]])
    picture = Image.fromarray((signals * 255).astype(np.uint8)).resize((64, 16), Image.Resampling.NEAREST)
    video = open_video(film(tmp_path / "a.mp4", [picture], pixels="yuv420p10le", transfer=transfer))
    paper, highlight, black, red = next(video.frames()).rgb()[8, 8::16]
    assert 210 < paper.min() <= paper.max() < highlight.min()
    assert black.max() < 8
    assert red[0] > 200 and red[1:].max() < 0.6 * red[0]


def test_damage_is_passed_over_for_a_moment_and_then_named(tmp_path):
    path = Path(film(tmp_path / "a.mp4", counting(60)))
    data = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in container.demux():
            if packet.size and 2 <= packet.pts * packet.time_base < 4:
                data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)
    video = open_video(path)
    assert numbers(video, [19, 21, 40, 59]) == [19, 19, 40, 59]
    with pytest.raises(BadVideo, match=r"a\.mp4"):
        numbers(video, range(60))
