import itertools
from dataclasses import replace

import numpy as np
import pytest
from staged import BLUE, GREEN, RATE, RED, Blocks, block, colour_scores, look_for_blocks, stage

from vog.data.boxes import iou
from vog.tracking.choose import choose
from vog.tracking.chunks import Chunk
from vog.tracking.paths import all_paths, best_path
from vog.tracking.watch import watch
from vog.video.sources import open_video


def watched(frames, **options):
    return list(watch(open_video(frames, RATE), look_for_blocks, **options))


def test_a_box_follows_a_curve_that_the_keyframes_alone_would_cut():
    truth = np.array([block(20 + 3 * n, 45 + 20 * np.sin(n / 6)) for n in range(60)])
    chunks = watched([stage(0, [(RED, box)], pan=n) for n, box in enumerate(truth)], density=0.5)
    (track,) = choose(chunks, colour_scores(chunks, [1, 0, 0]))
    keys = np.concatenate([chunk.keyframes for chunk in chunks])
    slid = np.stack([np.interp(range(60), keys, edge) for edge in truth[keys].T], axis=1)
    assert track.frames.tolist() == list(range(60))
    assert iou(track.boxes, truth).mean() > max(0.75, iou(slid, truth).mean() + 0.1)


@pytest.fixture(scope="module")
def crossing():
    truth = np.array([[block(10 + 4 * n, 40), block(206 - 4 * n, 55)] for n in range(50)])
    return watched([stage(1, zip((RED, BLUE), pair, strict=True)) for pair in truth], most=3), truth


def test_members_keep_their_identity_through_a_crossing(crossing):
    chunks, truth = crossing
    # As they cross, the detector also finds a fragment of the one behind.
    tracks = sorted(
        choose(chunks, colour_scores(chunks, [0.5, 0, 0.5]), None)[:2], key=lambda t: t.boxes[0, 0]
    )
    assert [len(track.frames) for track in tracks] == [50, 50]
    assert all(iou(track.boxes, truth[:, n]).mean() > 0.8 for n, track in enumerate(tracks))


def test_colours_alone_tell_two_objects_apart():
    places = [block(60, 40), block(130, 40)]
    frames = [stage(1, zip((RED, BLUE), places[:: 1 if n < 4 else -1], strict=True)) for n in range(8)]
    look = lambda keys: (Blocks(one.boxes, np.ones((2, 3))) for one in look_for_blocks(keys))  # noqa: E731
    chunks = list(watch(open_video(frames, RATE), look, keyframes=range(8)))
    tracks = choose(chunks, np.ones((8, 2)), None)
    assert sorted(track.regions.tolist() for track in tracks) == [[0] * 8, [1] * 8]


def test_an_object_that_is_taken_goes_to_no_other_thing(crossing):
    chunks, truth = crossing
    scores = colour_scores(chunks, [0.8, 0, 0.2])
    first = choose(chunks, scores)
    second = choose(chunks, scores, taken=first)
    assert iou(first[0].boxes, truth[:, 0]).mean() > 0.8
    assert iou(second[0].boxes, truth[second[0].frames, 1]).mean() > 0.8
    assert all((track.regions >= 0).sum() == 1 for track in choose(chunks, scores, taken=first + second))


def test_a_hidden_object_has_no_box_and_comes_back_as_itself():
    frames = [stage(2, [] if 20 <= n < 32 else [(GREEN, block(20 + 3 * n, 50))]) for n in range(56)]
    chunks = watched(frames, keyframes=[18, 22, 29, 33])
    (track,) = choose(chunks, colour_scores(chunks, [0, 1, 0]), None)
    assert {*range(18), *range(33, 56)} <= set(track.frames.tolist())
    assert not set(range(22, 30)) & set(track.frames.tolist())


def test_an_object_that_leaves_between_keyframes_is_shown_until_it_has_left():
    world = [stage(2, [(GREEN, block(1 + 5 * max(n - 15, 0), 50))]) for n in range(48)]
    world = [frame[:, :120] for frame in world]  # its middle crosses the side at frame 35
    chunks = watched(world, keyframes=[5, 15, 47], density=0)
    (track,) = choose(chunks, colour_scores(chunks, [0, 1, 0]))
    assert 34 <= track.frames[-1] <= 40


def test_an_edge_at_the_pictures_side_stays_there():
    frames = [stage(2, [(GREEN, block(60, 0, 60, 50 + 30 * np.sin(n * np.pi / 16)))]) for n in range(17)]
    chunks = watched(frames, keyframes=[0, 16], density=0)
    (track,) = choose(chunks, colour_scores(chunks, [0, 1, 0]))
    assert not track.boxes[:, 1].any()


def still(boxes, keys=1, shot=0):
    frames, found = np.arange(keys), Blocks(np.array(boxes, np.float32), np.ones((len(boxes), 3)))
    return Chunk(shot, frames, frames / 2, np.zeros(keys), frames, [found] * keys, [b""] * keys)


def test_boxes_on_one_object_pool_their_chances():
    chunk = still([[0, 0, 50, 50], [100, 0, 150, 100], [100, 0, 150, 80]])
    (track,) = choose([chunk], np.array([[0.4, 0.3, 0.3]]))
    assert track.score == pytest.approx(0.6)
    assert track.boxes[0].tolist() == pytest.approx([100, 0, 150, 90], abs=1.5)


@pytest.mark.parametrize(
    ("tight", "count", "right"),
    [([0, 0, 90, 100], 1, [91, 95]), ([0, 0, 50, 100], 1, [100, 100]), ([0, 0, 90, 100], None, [100, 100])],
)
def test_a_lone_object_takes_its_tight_box_unless_that_is_of_a_part(tight, count, right):
    chunk = still([[0, 0, 100, 100], [200, 0, 300, 100]], keys=2)
    chunk.regions[0] = replace(chunk.regions[0], tight=np.array([tight, [np.nan] * 4], np.float32))
    track = choose([chunk], np.array([[0.9, 0.01]] * 2), count)[0]
    assert track.boxes[:, 2] == pytest.approx(right)


def test_twins_that_cross_keep_their_pace():
    places = [[block(25 * n, 40), block(237 - 25 * n, 40)] for n in range(10)]
    chunk = replace(still(places[0], keys=10), regions=[still(pair).regions[0] for pair in places])
    tracks = choose([chunk], np.ones((10, 2)), None)
    assert sorted(track.regions.tolist() for track in tracks) == [[0] * 10, [1] * 10]


@pytest.mark.parametrize("seed", range(5))
def test_a_long_shot_in_blocks_is_as_good_as_in_one(seed, monkeypatch):
    random = np.random.default_rng(seed)
    gains, costs = random.normal(1, 1, (200, 4)), random.uniform(0, 5, (200, 3, 4, 4))
    gains[random.random(gains.shape) < 0.3] = -np.inf
    costs[np.arange(200)[:, None] <= np.arange(3)] = np.inf
    in_blocks = all_paths(gains, costs, 2)
    monkeypatch.setattr("vog.tracking.paths.BLOCK", 200)
    ours, best = (
        sum(worth(p, gains, costs) - 2 for p in own) for own in (in_blocks, all_paths(gains, costs, 2))
    )
    assert ours == pytest.approx(best, rel=0.01)
    nodes = [(key, place) for path in in_blocks for key, place in enumerate(path) if place >= 0]
    assert len(nodes) == len(set(nodes))


def test_further_tracks_are_on_other_objects():
    chunk = still([[0, 0, 50, 50], [1, 1, 50, 50], [100, 0, 150, 50]])
    tracks = choose([chunk], np.array([[0.5, 0.4, 0.001]]), least=3)
    assert [round(track.boxes[0, 0], -1) for track in tracks] == [0, 100]


def test_no_track_crosses_a_cut():
    with pytest.raises(ValueError, match="one shot"):
        choose([still([[0, 0, 5, 5]]), still([[0, 0, 5, 5]], shot=1)], np.ones((2, 1)))


def worth(path, gains, costs):
    keys = np.flatnonzero(np.array(path) >= 0)
    links = sum(costs[b, b - a - 1, path[a], path[b]] for a, b in itertools.pairwise(keys))
    return sum(gains[key, path[key]] for key in keys) - links


@pytest.mark.parametrize("seed", range(10))
def test_paths_are_the_best_that_there_are(seed):
    random = np.random.default_rng(seed)
    gains, costs = random.normal(1, 1, (3, 2)), random.uniform(0, 2, (3, 4, 2, 2))
    costs[np.arange(3)[:, None] <= np.arange(4)] = np.inf  # no link comes from before the first keyframe
    every = {path: worth(path, gains, costs) for path in itertools.product(range(-1, 2), repeat=3)}
    del every[-1, -1, -1]
    assert worth(best_path(gains, costs, None), gains, costs) == pytest.approx(max(every.values()))

    def beside(first, paths):
        return [p for p in paths if p > first and all(a < 0 or a != b for a, b in zip(p, first, strict=True))]

    def best(paths):
        return max([0, *(every[first] - 1.5 + best(beside(first, paths)) for first in paths)])

    found = sum(worth(path, gains, costs) - 1.5 for path in all_paths(gains, costs, 1.5))
    assert found == pytest.approx(best(list(every)))


def test_a_box_around_likelier_members_is_none_of_them():
    chunks = [still([block(10, 40), block(60, 40), block(0, 30, 110, 70)], keys=3)]
    assert [one.regions[0] for one in choose(chunks, np.array([[0.9, 0.8, 0.5]] * 3), None)] == [0, 1]
    assert choose(chunks, np.array([[0.5, 0.4, 0.9]] * 3), None)[0].regions[0] == 2


def test_a_likelier_passer_by_does_not_take_a_track_over():
    frames = [stage(1, [(RED, block(60, 40)), (BLUE, block(100, 40))])] * 6
    chunks = watched(frames, keyframes=range(6))
    (track,) = choose(chunks, np.array([[0.9, 0.001]] * 3 + [[0.02, 0.5]] * 3))
    assert track.regions.tolist() == [0] * 6


def test_a_track_ends_with_its_object_though_a_twin_then_fits_the_words():
    left, right = block(20, 40), block(110, 40)
    frames = [stage(1, [(RED, left), (RED, right)])] * 3 + [stage(1, [(RED, right)])] * 2
    chunks = watched(frames, keyframes=[0, 1, 2, 4], density=0)
    (track,) = choose(chunks, np.array([[0.9, 0.005]] * 3 + [[0.9, 0]]))
    assert track.regions.tolist() == [0, 0, 0, -1]
