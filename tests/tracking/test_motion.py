"""The motion of regions, on synthetic footage."""

import numpy as np
import pytest
from staged import RATE, RED, SIZE, block, find_blocks, stage

from vog.model.detections import MOTION
from vog.perception.motion import BANDS
from vog.tracking.watch import watch
from vog.video.moving import frames_near, read_moving
from vog.video.sources import open_video


def film(across=0, down=0, pan=0, seed=0):
    return [stage(seed, [(RED, block(100 + across * n, 45 + down * n))], pan * n) for n in range(13)]


def motion_of(frames, frame=6):
    video = open_video(frames, RATE)
    [picture], [motion] = read_moving(video, [frame], frames_near(video, [frame], range(len(frames))))
    return motion.of(find_blocks(picture).boxes, SIZE)


def speeds(frames):
    """Across and down, in pixels a frame."""
    roots = motion_of(frames).reshape(BANDS, -1)[1:-1, :2].mean(0)
    return roots * abs(roots) * np.sqrt(36 * 50) / RATE


@pytest.mark.parametrize("across, down", [(0, 2), (0, -2), (3, 0), (-3, 0), (0, 0)])
def test_up_is_not_down_but_left_is_right(across, down):
    assert motion_of(film(across, down)).shape == (1, MOTION)
    assert speeds(film(across, down)) == pytest.approx([abs(across), down], abs=0.6)


def test_the_cameras_motion_is_left_out():
    assert speeds(film(across=-3, pan=3)) == pytest.approx([0, 0], abs=0.3)
    assert speeds(film(pan=3)) == pytest.approx([3, 0], abs=0.6)


def test_another_shot_changes_nothing():
    own = film(down=2)
    np.testing.assert_array_equal(motion_of(own + film(across=3, seed=1), 11), motion_of(own, 11))


def test_a_store_and_a_watched_video_get_the_same_motion():
    video, keyframes, seen = open_video(film(down=2) + film(3, seed=1), RATE), [3, 9, 14, 22], []

    def look(keys):
        for key in keys:
            seen.append(key.motion)
            yield find_blocks(key.picture)

    list(watch(video, look, 2 / RATE, 1, keyframes, density=0))
    _, stored = read_moving(video, keyframes, frames_near(video, keyframes, video.numbers(2 / RATE, 1)))
    for ours, theirs in zip(seen, stored, strict=True):
        np.testing.assert_array_equal([ours.mean, ours.spread], [theirs.mean, theirs.spread])
