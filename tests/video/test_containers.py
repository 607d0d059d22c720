"""Whatever the container, codec and clock, the frames and their numbers are those of the ffmpeg program."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from vog.video import containers, packets
from vog.video.sources import open_video

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="install the ffmpeg program")

H264 = "-c:v libx264 -g 12 -sc_threshold 0"
HEVC = "-c:v libx265 -preset ultrafast -x265-params keyint=12:min-keyint=12:log-level=none:pools=none"
# By file name: how 60 frames, at ten a second, are encoded.
MADE = {
    **{f"h264.{kind}": H264 for kind in ("mp4", "mkv", "ts", "avi", "flv", "mpg", "h264")},
    **{f"hevc.{kind}": HEVC for kind in ("mp4", "ts", "hevc")},
    **{f"open-gop.{kind}": f"{H264} -x264-params open-gop=1:b-adapt=0" for kind in ("mp4", "ts")},
    **{f"intra-refresh.{kind}": f"{H264} -intra-refresh 1" for kind in ("mp4", "mkv", "ts")},
    **{f"mpeg2.{kind}": "-c:v mpeg2video -g 12 -bf 2" for kind in ("mpg", "ts", "m2v")},
    **{f"mpeg4.{kind}": "-c:v mpeg4 -g 12 -bf 2" for kind in ("avi", "mp4")},
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "interlaced.ts": f"{H264} -flags +ildct",
    "ten-bit.mov": f"{H264} -pix_fmt yuv420p10le",
    "late.mkv": f"{H264} -output_ts_offset 500",
    "late.ts": f"{H264} -output_ts_offset 500",
    "wrap.ts": f"{H264} -output_ts_offset 95440",
    "no-index.mkv": f"{H264} -live 1",
    "vp8.webm": "-c:v libvpx -g 12",
    "vp9.webm": "-c:v libvpx-vp9 -g 12 -deadline realtime",
    "av1.mkv": "-c:v libaom-av1 -g 12 -cpu-used 8 -usage realtime",
    "mjpeg.avi": "-c:v mjpeg",
    "grey.mkv": "-c:v ffv1 -pix_fmt gray",
    "wmv2.wmv": "-c:v wmv2",
    "animation.gif": "",
    "animation.png": "-f apng",
}
SLOW = {  # 60 frames again, at so many a second
    f"{rate}-a-second.{kind}": (rate, f"-vf setpts=N/{rate}/TB -r {rate} {codec}")
    for rate in (1, 3)
    for kind, codec in [("wmv", "-c:v wmv2"), ("flv", "-c:v flv"), ("h264.flv", H264)]
}
JOINED = {
    "restarts.ts": ("h264.ts", "open-gop.ts"),
    "jumps.ts": ("h264.ts", "late.ts"),
    "restarts.mpg": ("mpeg2.mpg", "mpeg2.mpg"),
}
BEHEADED = ["h264.ts", "open-gop.ts", "hevc.ts", "mpeg2.ts"]


def ffmpeg(*arguments, folder=None):
    return subprocess.run(
        ["ffmpeg", "-v", "fatal", *arguments], cwd=folder, check=True, stdout=subprocess.PIPE
    ).stdout


def reference_frames(paths, folder):
    """Each file's frames as raw RGB, from one run of the program."""
    inputs = [word for path in paths for word in ("-threads", "1", "-i", path)]
    raw = [
        "-fps_mode",
        "passthrough",
        "-pix_fmt",
        "rgb24",
        "-sws_flags",
        "bilinear",
        "-threads",
        "1",
        "-f",
        "rawvideo",
    ]
    outputs = [
        word for n, path in enumerate(paths) for word in ("-map", f"{n}:V:0", *raw, f"{path.name}.rgb")
    ]
    ffmpeg(*inputs, *outputs, folder=folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    made = MADE | {name: options for name, (_, options) in SLOW.items()}
    outputs = [word for name, options in made.items() for word in (*options.split(), "-threads", "1", name)]
    ffmpeg("-f", "lavfi", "-i", "testsrc2=96x64:rate=10:duration=6", *outputs, folder=folder)
    ffmpeg("-ss", "1.55", "-i", "h264.mp4", "-c", "copy", "edited.mp4", folder=folder)
    for name, parts in JOINED.items():
        (folder / name).write_bytes(b"".join((folder / part).read_bytes() for part in parts))
    for name in BEHEADED:
        data = (folder / name).read_bytes()
        (folder / f"beheaded-{name}").write_bytes(data[len(data) // 188 // 4 * 188 :])
    reference_frames(list(folder.iterdir()), folder)
    return folder


def check(path, folder):
    video = open_video(path)
    expected = np.fromfile(folder / f"{path.name}.rgb", np.uint8).reshape(-1, video.height, video.width, 3)
    assert len(video) == len(expected)
    in_order = [frame.rgb() for frame in video.frames()]
    # Two builds of FFmpeg may round differently, so each frame must be nearest to its own.
    for number, pixels in enumerate(in_order):
        errors = np.abs(expected[:, ::3, ::3].astype(np.int16) - pixels[::3, ::3]).mean(axis=(1, 2, 3))
        assert errors[number] == errors.min() < 6, number
    for frame in video.at(range(len(video) - 1, -1, -5)):  # each is a seek
        assert np.array_equal(frame.rgb(), in_order[frame.number]), frame.number
    return video


@pytest.mark.parametrize(
    "name", [*MADE, *SLOW, *JOINED, *(f"beheaded-{name}" for name in BEHEADED), "edited.mp4"]
)
def test_frames_and_times_in_order_and_by_seeking(folder, name):
    video = check(folder / name, folder)
    rate = SLOW[name][0] if name in SLOW else 10
    assert video.times == pytest.approx(np.arange(len(video)) / rate, abs=2e-3)
    assert video.duration == pytest.approx(len(video) / rate, abs=2e-3)


def test_a_seek_decodes_only_from_the_last_keyframe(folder, monkeypatch):
    def counted(stream, numbered):
        return decode(stream, (places.append(place) or (place, packet) for place, packet in numbered))

    decode, places = packets.decode, []
    for module in containers, packets:
        monkeypatch.setattr(module, "decode", counted)
    next(open_video(folder / "h264.mp4").at([50]))
    assert 48 in places
    assert not set(places) & set(range(12, 48))


@pytest.mark.skipif("VOG_TEST_DATA" not in os.environ, reason="set VOG_TEST_DATA")
def test_odd_files(tmp_path):
    odd = Path(os.environ["VOG_TEST_DATA"]) / "data/odd"
    paths = [path for path in odd.iterdir() if path.suffix not in (".avif", ".png")]
    reference_frames(paths, tmp_path)
    videos = {path.name: check(path, tmp_path) for path in paths}
    assert videos["joined.ts"].duration == videos["wrap.ts"].duration == pytest.approx(6)
    assert next(open_video(odd / "grid.avif").read([0])).size == (512, 384)
