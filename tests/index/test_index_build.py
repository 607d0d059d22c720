import shutil

import numpy as np
import pytest
from factories import random_store
from faults import assert_survives
from films import film
from staged import shots

from vog.data.store import Store
from vog.errors import UserError
from vog.index import build
from vog.index.build import make_index
from vog.index.reader import Reader
from vog.tracking.watch import watch
from vog.video.sources import open_video

pytestmark = pytest.mark.usefixtures("alone")


@pytest.fixture
def videos(tmp_path):
    (folder := tmp_path / "videos").mkdir()
    film(folder / "a.mp4", shots(0, 1))
    film(folder / "b.mp4", shots(2))
    return folder


def names(index):
    return sorted(one.video.rpartition("/")[2] for same in Reader(index).videos.values() for one in same)


def test_an_index_gives_back_what_was_watched(videos, tmp_path, alone):
    make_index(videos, tmp_path / "index")
    reader = Reader(tmp_path / "index")
    look = alone(reader.store.layout).regions
    watched = [c for n in "ab" for c in watch(open_video(videos / f"{n}.mp4"), look, density=build.DENSITY)]
    passages = reader.passages(np.zeros(len(watched)), 10)
    assert np.allclose([reader.span(passage) for passage in passages], [(0, 0.6), (0.6, 1.2), (0, 0.6)])
    for number, (passage, chunk) in enumerate(zip(passages, watched, strict=True)):
        (stored,) = reader.chunks(passage, 3)
        assert stored.trails == chunk.trails
        np.testing.assert_equal([vars(one) for one in stored.regions], [vars(one) for one in chunk.regions])
        np.testing.assert_equal([stored.times, stored.keyframes], [chunk.times, chunk.keyframes])
        assert reader.likeness(chunk.regions[-1].segment[None]).argmax() == number


def test_neighbouring_chunks_of_a_shot_are_one_passage(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "watch", lambda *given, density: watch(*given, keyframes=range(12), most=2))
    make_index(film(tmp_path / "a.mp4", shots(0, 1)), tmp_path / "index")
    reader = Reader(tmp_path / "index")
    passages = reader.passages(np.array([1, 0, 1, 1, 1, 0]), 4)
    assert passages == [range(1), range(2, 3), range(3, 5)]
    assert [chunk.keyframes.tolist() for chunk in reader.chunks(passages[2], 3)] == [[6, 7], [8, 9]]


def test_a_rerun_watches_only_what_is_new_or_changed(videos, tmp_path, alone):
    first, seen = make_index(videos, tmp_path / "index"), alone.seen
    assert make_index(videos, tmp_path / "index") == first | {"watched": 0}
    (videos / "a.mp4").rename(videos / "moved.mp4")
    shutil.copy(videos / "moved.mp4", videos / "copy.mp4")
    make_index(videos, tmp_path / "index")
    assert (alone.seen, names(tmp_path / "index")) == (seen, ["b.mp4", "copy.mp4", "moved.mp4"])

    film(videos / "b.mp4", shots(3))
    again = make_index(videos, tmp_path / "index")
    assert (again["watched"], again["id"]) == (1, make_index(videos, tmp_path / "fresh")["id"])
    assert len(list((tmp_path / "index").glob("*/*"))) == len(list((tmp_path / "fresh").glob("*/*")))


def test_indexed_videos_stay_unless_replaced(videos, tmp_path):
    make_index(videos, tmp_path / "index")
    (videos / "a.mp4").unlink()
    assert make_index(videos, tmp_path / "index")["kept"] == 1
    assert names(tmp_path / "index") == ["a.mp4", "b.mp4"]
    make_index(videos, tmp_path / "index", replace=True)
    assert names(tmp_path / "index") == ["b.mp4"]


def test_unreadable_files_are_listed_and_the_rest_finish(videos):
    for name in "bad.mp4", "notes.md", "\udcff.mp4":
        (videos / name).write_text("no video")
    for _ in range(2):
        made = make_index(videos, videos / "index")
        assert list(made["unreadable"]) == [str(videos / "bad.mp4"), str(videos / "\udcff.mp4")]
        assert (made["ignored"], names(videos / "index")) == (["notes.md"], ["a.mp4", "b.mp4"])
    with pytest.raises(UserError, match=r"No video could be read.*bad\.mp4"):
        make_index(videos / "bad.mp4", videos / "other")


@pytest.mark.parametrize("part", ["entries/*", "shards/*.arrow"])
@pytest.mark.parametrize("cut", [False, True])
def test_damage_is_refused_and_a_rerun_mends_it(videos, tmp_path, part, cut):
    def read_all():
        reader = Reader(tmp_path / "index")
        return [reader.chunks(range(n, n + 1), 3) for n in range(3)]

    first = make_index(videos, tmp_path / "index")
    data = bytearray((path := min((tmp_path / "index").glob(part))).read_bytes())
    if part.startswith("entries"):
        data[45] ^= 255
    else:
        data[min(Store(tmp_path / "index").clips["offset"].to_pylist())] ^= 255
    path.write_bytes(data[:100] if cut else data)
    with pytest.raises(UserError, match="damaged"):
        read_all()
    assert make_index(videos, tmp_path / "index") == first | {"watched": 1}
    assert len(read_all()) == 3


def test_a_lost_list_of_videos_is_made_again_only_when_asked(videos, tmp_path):
    first = make_index(videos, tmp_path / "index")
    (tmp_path / "index/videos.parquet").write_bytes(b"")
    with pytest.raises(UserError, match="--replace"):
        make_index(videos, tmp_path / "index")
    assert make_index(videos, tmp_path / "index", replace=True) == first | {"watched": 0}


def test_a_kill_loses_only_the_video_in_hand(videos, tmp_path, alone, monkeypatch):
    def dying(video, look, density):
        for chunk in watch(video, look, density=density):
            yield chunk
            if video.name.endswith("b.mp4"):
                raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(build, "watch", dying)
        make_index(videos, tmp_path / "index")
    assert make_index(videos, tmp_path / "index")["watched"] == 1


def test_a_kill_or_a_full_disk_at_any_write_leaves_a_whole_index(tmp_path):
    for name, seed in ("a", 0), ("b", 1):
        shots(seed)[0].save(tmp_path / f"{name}.png")
    make_index(tmp_path / "a.png", tmp_path / "index")

    def state(folder):
        reader = Reader(folder)
        return reader.store.id, [reader.chunks(range(n, n + 1), 3)[0].trails for n in range(len(reader.keys))]

    assert_survives(
        lambda: make_index(tmp_path / "b.png", tmp_path / "index", replace=True), tmp_path / "index", state
    )


def test_a_store_for_training_is_neither_overwritten_nor_searched(videos, tmp_path):
    store = random_store(str(tmp_path / "store"), 10)
    for attempt in lambda: make_index(videos, store.url, replace=True), lambda: Reader(store.url):
        with pytest.raises(UserError, match="not an index"):
            attempt()
