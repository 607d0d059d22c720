import hashlib

import numpy as np
import pillow_heif
import pytest
from films import counting, film, number_of
from PIL import Image, ImageOps

from vog.errors import UserError
from vog.video.decode import BadVideo
from vog.video.sources import list_videos, open_video

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8))


def save(folder, names, pictures=None):
    folder.mkdir(parents=True)
    for name, picture in zip(names, pictures or counting(len(names)), strict=True):
        picture.save(folder / name)
    return folder


@pytest.mark.parametrize("kind", ["file", "folder", "images", "arrays", "array", "generator"])
def test_every_kind_of_source_reads_alike(tmp_path, kind):
    pictures = counting(12)
    source = {
        "file": lambda: film(tmp_path / "a.mp4", pictures),
        "folder": lambda: save(tmp_path / "a", [f"{n + 1}.jpg" for n in range(12)]),
        "images": lambda: pictures,
        "arrays": lambda: [np.array(picture) for picture in pictures],
        "array": lambda: np.stack(pictures),
        "generator": lambda: iter(pictures),
    }[kind]()
    video = open_video(source, fps=10)
    assert (video.width, video.height, len(video)) == (64, 48, 12)
    assert (video.duration, video.rate) == pytest.approx((1.2, 10))
    frames = list(video.frames(0.85, 1.1))  # they outlive the pass
    assert [frame.time for frame in frames] == pytest.approx([0.8, 0.9, 1.0])
    for number, frame in enumerate(frames, 8):
        grey = frame.grey(video.fit(32))
        assert grey.shape == (24, 32)
        assert grey.min() < 8 and grey.max() > 247
        drawn_on = frame.yuv((64, 48))
        assert frame.number == number_of(Image.fromarray(grey)) == number_of(drawn_on.to_image()) == number
        drawn_on.planes[0].update(bytes(drawn_on.planes[0].buffer_size))
        assert number_of(frame.image()) == number
    assert [number_of(picture) for picture in video.read([11, 2, 2, 3])] == [11, 2, 2, 3]
    with pytest.raises(BadVideo, match="no frame 12"):
        next(video.at([12]))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_by_its_exif_tag(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    NOISE.save(path, exif=exif)
    with Image.open(path) as photo:
        expected = ImageOps.exif_transpose(photo)
    with Image.open(path) as photo:
        for source in path, photo, expected:
            assert np.array_equal(next(open_video(source).frames()).rgb(), expected)


def test_photos_of_phones_and_scanners(tmp_path):
    picture = counting(6, (256, 128))[5]
    pillow_heif.from_pillow(picture).save(tmp_path / "tiles.HEIC", tile_size=64)
    picture.save(tmp_path / "with-gain-map.jpg", "MPO", save_all=True, append_images=[NOISE])
    picture.convert("CMYK").save(tmp_path / "cmyk.jpg")
    picture.save(tmp_path / "misnamed.jpg", "PNG")
    Image.fromarray(np.array(picture.convert("L"), np.uint16) * 200 + 900).save(tmp_path / "16-bit.png")
    for path in tmp_path.iterdir():
        [frame] = open_video(path).frames()
        assert (frame.image().size, number_of(frame.image())) == ((256, 128), 5), path


def test_a_photo_keeps_the_fingerprint_that_stores_of_format_1_have(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    NOISE.save(tmp_path / "a.jpg", exif=exif)
    described = f"{hashlib.sha256((tmp_path / 'a.jpg').read_bytes()).hexdigest()} [10, 6, 5, 0] [0, 0]"
    assert (
        open_video(tmp_path / "a.jpg").fingerprint([0, 0])
        == hashlib.sha256(described.encode()).hexdigest()[:32]
    )


@pytest.mark.parametrize(
    "source",
    [[], ["a.mp4"], np.zeros((4, 4, 3)), np.zeros((2, 3, 8, 8), np.uint8), np.zeros((0, 4, 3), np.uint8), 7],
)
def test_what_is_no_picture_is_refused(source):
    with pytest.raises(UserError, match="uint8"):
        open_video(source)


def test_a_bad_frame_of_a_folder_is_named(tmp_path):
    folder = save(tmp_path / "a", ["1.jpg", "2.jpg", "3.jpg"], [*counting(2), NOISE])
    (folder / "2.jpg").write_bytes((folder / "2.jpg").read_bytes()[:-20])
    for number, message in (1, r"2\.jpg .*truncated"), (2, "frame 2 is not of the first frame's size"):
        with pytest.raises(BadVideo, match=message):
            next(open_video(folder).read([number]))


def test_a_folder_of_frames_is_one_video_and_one_of_photos_is_many(tmp_path):
    frames = {"davis": ["00000.jpg", "00001.jpg"], "sparse": ["frame_5.png", "frame_10.png", "frame_15.png"]}
    for name, names in frames.items():
        assert list_videos(save(tmp_path / name, names)) is None
    photos = [
        save(tmp_path / "photos/camera", ["IMG_0001.jpg", "IMG_0002.jpg"]),
        save(tmp_path / "photos/ids", ["1000092795.jpg", "1000268201.jpg"]),
        save(tmp_path / "photos/sizes", ["1.jpg", "2.jpg"], [*counting(1), NOISE]),
    ]
    assert [len(list_videos(folder).videos) for folder in photos] == [2, 2, 2]
    (save(tmp_path / "out", ["sheet.jpg"]) / ".vog-ground").touch()
    listing = list_videos(tmp_path)
    assert listing.videos == [str(tmp_path / name) for name in frames]
    assert listing.ignored == ["out", "photos"]
    assert len(list_videos(tmp_path, nested=True).videos) == 2 + 6


def test_a_list_may_quote_and_comment(tmp_path):
    lines = [
        "# mine",
        '"a b.mp4"',
        "",
        " 'c #1.mp4' # why",
        "v\\d.mp4\t# also e.mp4",
        "take #2.mp4",
        "s3://b/k.mp4",
    ]
    (tmp_path / "list.txt").write_text("\r\n".join(lines), "utf-8-sig")
    names = "a b.mp4", "c #1.mp4", "v/d.mp4", "take #2.mp4"
    assert list_videos(tmp_path / "list.txt").videos == [
        *(str(tmp_path / name) for name in names),
        "s3://b/k.mp4",
    ]
    (tmp_path / "list.txt").write_text("a.mp4\nftp://example.invalid/b.mp4")
    with pytest.raises(UserError, match="line 2"):
        list_videos(tmp_path / "list.txt")
