from types import SimpleNamespace

import numpy as np
import pytest
from results import SENTENCE, query, result, thing, track

from vog.benchmarks.metrics import Hit, Overlap, phrase_hit, phrase_scores, tube_overlap, tube_scores

TIMES = np.arange(40) / 29.97
VIDEO = SimpleNamespace(times=TIMES, url=None, width=100, height=100, duration=40 / 29.97)
MAN, HAT, BALL = (0, 5), (9, 14), (22, 28)
WHOLE, HALF = [0, 0, 10, 10], [0, 0, 10, 5]


def answer(boxes, *spans):
    """`spans` are the first frame and the one after the last."""
    tracks = [track(4, TIMES, dict.fromkeys(range(40), WHOLE)), track(2, TIMES, boxes)]
    things = [thing(SENTENCE, "A man", [2, 4], found=False), thing(SENTENCE, "a hat", [4])]
    seconds = [[round(frame / 29.97, 3) for frame in span] for span in spans]
    return result(
        VIDEO, tracks, things, [query(SENTENCE, seconds, ARG0=("A man in a hat", 0), V=("throws",))]
    )


def defined_iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)) - shared)


def defined_overlap(predicted, true):
    """Zhang et al. (2020): summed IoU in the frames S_I of both tubes, over the frames S_U of either."""
    s_i = [t for t in predicted if t in true]
    s_u = [t for t in range(40) if t in predicted or t in true]
    return len(s_i) / len(s_u), sum(defined_iou(predicted[t], true[t]) for t in s_i) / len(s_u)


def test_overlaps_that_were_worked_by_hand():
    truth = {frame: [WHOLE] for frame in range(10, 20)}
    boxes = {frame: HALF for frame in range(40) if frame != 16}
    # Frames 15 to 19 of 10 to 29 are shared, and four of them have half the box.
    for words in MAN, (0, 14), (2, 5):
        assert tube_overlap(answer(boxes, (15, 30), (10, 20)), SENTENCE, words, truth, TIMES) == (0.25, 0.1)
    assert tube_overlap(answer(boxes, (10, 20)), SENTENCE, HAT, truth, TIMES) == (1, 1)
    assert tube_overlap(answer(boxes, (10, 20)), SENTENCE, BALL, truth, TIMES) == (1, 0)
    assert tube_overlap(answer(boxes, (20, 30)), SENTENCE, MAN, truth, TIMES) == (0, 0)
    assert tube_overlap(answer(boxes), SENTENCE, MAN, truth, TIMES) == (0, 0)
    assert tube_scores([Overlap(1, 0.3), Overlap(0.5, 0.5), Overlap(1, 0.8), Overlap(0, 0)]) == pytest.approx(
        {"sentences": 4, "m_tIoU": 62.5, "m_vIoU": 40, "vIoU@0.3": 50, "vIoU@0.5": 25}
    )


def test_random_overlaps_are_those_of_the_definition():
    rng = np.random.default_rng(0)

    def tube():
        first, stop = sorted(rng.choice(41, 2, replace=False).tolist())
        corners = rng.uniform(0, 20, (40, 4)) + np.array([0, 0, 21, 21])
        return range(first, stop), dict(enumerate(corners.tolist()))

    for _ in range(300):
        (span, boxes), (true_span, true) = tube(), tube()
        truth, found = {t: [true[t]] for t in true_span}, answer(boxes, (span.start, span.stop))
        assert tube_overlap(found, SENTENCE, MAN, truth, TIMES) == pytest.approx(
            defined_overlap({t: boxes[t] for t in span}, {t: true[t] for t in true_span})
        )


def test_a_phrase_is_right_by_any_box_or_by_all_merged():
    sentence, left, right = "Two men hold it.", WHOLE, [20, 0, 30, 10]
    tracks = [track(0, TIMES, {0: left}), track(1, TIMES, {0: right})]
    found = result(VIDEO, tracks, [thing(sentence, "Two men", [0, 1])], [])
    found["queries"] = [query(sentence, [], V=("hold",), ARG1=("it", 0))]
    cases = [((0, 7), [right, left]), ((0, 7), [HALF]), ((0, 7), [[0, 0, 30, 10]]), ((13, 15), [left])]
    hits = [phrase_hit(found, sentence, *case) for case in [*cases, ((8, 12), [left])]]
    assert hits == [Hit(True, True), Hit(True, False), Hit(False, True), Hit(True, False), Hit(False, False)]
    assert phrase_scores(hits) == pytest.approx({"phrases": 5, "any_box": 60, "merged": 40})
