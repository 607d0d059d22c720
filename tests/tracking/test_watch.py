import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from staged import RATE, RED, block, look_for_blocks, stage

from vog.errors import UserError
from vog.tracking.chunks import LEVELS, Trail, from_table, to_table
from vog.tracking.watch import watch
from vog.video.sources import open_video


def watched(frames, rate=RATE, **options):
    return list(watch(open_video(frames, rate), look_for_blocks, **options))


def scene(seed, count=20, pan=2):
    return [stage(seed, [(RED, block(20 + 2 * n, 40))], pan=pan * n) for n in range(count)]


def cuts(chunks):
    return [int(b.frames[0]) for a, b in pairwise(chunks) if a.shot != b.shot]


def test_cuts_are_found_to_the_frame():
    assert cuts(watched(scene(0) + scene(1, 7) + scene(2))) == [20, 27]


def test_with_few_frames_a_second_a_cut_needs_unlike_pictures():
    assert cuts(watched(scene(0, 5) + [255 - frame for frame in scene(1, 5)], 2)) == [5]


def test_a_cross_fade_is_cut_in_its_middle():
    first, second = scene(0, 30, 0), scene(1, 30, 0)
    mixed = [(a * (1 - n / 12) + second[n] * (n / 12)).astype(np.uint8) for n, a in enumerate(first[18:])]
    assert cuts(watched(first[:18] + mixed + second[12:])) == [pytest.approx(24, abs=2)]


def test_a_flash_a_change_of_light_and_a_fast_pan_are_no_cuts():
    frames = scene(0, 30, 0)
    frames[10] = np.full_like(frames[10], 255)
    frames[20:] = [frame // 2 for frame in frames[20:]]
    assert cuts(watched(frames)) == cuts(watched(scene(0, 30, 12))) == []


@pytest.mark.parametrize(("count", "most"), [(1, 10), (2, 1), (30, 1), (30, 2)])
def test_chunks_hold_each_frame_once_and_their_own_keyframes(count, most):
    chunks = watched(scene(0, count) + scene(1, count - 1), most=most, keyframes=[count - 1])
    assert np.concatenate([chunk.frames for chunk in chunks]).tolist() == list(range(2 * count - 1))
    assert any(count - 1 in chunk.keyframes for chunk in chunks)
    for chunk in chunks:
        assert 1 <= len(chunk.keyframes) == len(chunk.regions) == len(chunk.trails) <= most
        assert set(chunk.keyframes) <= set(chunk.frames)


def test_a_span_is_watched_alone():
    (chunk,) = watched(scene(0, 24), start=0.25, end=0.75)
    assert chunk.frames.tolist() == list(range(6, 18))
    with pytest.raises(UserError, match="frame 3 is not among frames 6 to 17"):
        watched(scene(0, 24), start=0.25, end=0.75, keyframes=[3])


def test_keyframes_go_where_the_picture_changes():
    jumping = [stage(0, [(RED, block(100 + 50 * np.sin(n / 2), 40))]) for n in range(48)]
    keys = np.concatenate([chunk.keyframes for chunk in watched([jumping[0]] * 48 + jumping)])
    assert (keys >= 48).sum() >= 3 * (keys < 48).sum()


@pytest.mark.parametrize(("count", "outlined"), [(1, 0), (12, 12), (72, 6)])
def test_short_clips_are_outlined_throughout_and_stills_never(count, outlined):
    asked = []

    def look(keys):
        keys = list(keys)  # reading ahead changes nothing
        asked.extend(key.is_outlined for key in keys)
        return look_for_blocks(keys)

    chunks = list(watch(open_video(scene(0, count), 4), look, keyframes=range(count)))
    assert np.concatenate([chunk.keyframes for chunk in chunks]).tolist() == list(range(count))
    assert sum(asked) == outlined


def test_memory_does_not_grow_with_the_video():
    frames, peaks = [stage(0, [(RED, block(20 + 9 * (n % 5), 40))]) for n in range(160)], []
    for count in 40, 160:
        video = open_video(frames[:count], 4)
        tracemalloc.start()
        assert sum(len(chunk.frames) for chunk in watch(video, look_for_blocks, most=2)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_trails_and_chunks_survive_storage():
    shifts = np.random.default_rng(0).normal(0, 80, (5, 7, 4))
    colours = np.arange(7 * 18).reshape(7, 6, 3)
    trail = Trail.unpack(
        Trail((640, 360), np.arange(5), shifts, np.arange(7), colours).pack(), np.array([6, 2])
    )
    assert np.abs(trail.shifts - shifts[:, [6, 2]]).max() <= 640 / LEVELS / 2 + 1e-3
    assert trail.motion.tolist() == [6, 2]
    assert (trail.colours == colours[[6, 2]]).all()
    chunks = watched(scene(0), most=2)
    for old, new in zip(chunks, from_table(to_table(chunks), [c.regions for c in chunks]), strict=True):
        assert old.trails == new.trails
        assert old.times.tolist() == new.times.tolist()
