"""When a clause happens, from synthetic logits."""

from itertools import pairwise

import numpy as np
import pytest

from vog.ground.footage import Footage
from vog.ground.scoring import SURE
from vog.ground.spans import find_spans, shots_of
from vog.tracking.chunks import Chunk

RATE = 10


def spans(fits, present=5.0, cuts=(), change=None):
    """A keyframe in the middle of each second. `cuts` are whole seconds."""
    edges, chunks = [0, *cuts, len(fits)], []
    change = np.zeros(len(fits) * RATE) if change is None else change
    for shot, (start, end) in enumerate(pairwise(edges)):
        frames = np.arange(start * RATE, end * RATE)
        chunks.append(Chunk(shot, frames, frames / RATE, change[frames], frames[RATE // 2 :: RATE], [], []))
    shots = shots_of(Footage(None, 1, 1, 0, len(fits), chunks))
    return find_spans(shots, np.array(fits, float), np.ones((1, len(fits))) * present)


def test_an_event_that_happens_twice_has_two_spans_and_the_surer_is_first():
    first, second = spans([-6, 6, 6, 6, -6, -6, -6, 9, 9, 9, -6])
    assert (first.start, first.end, second.start, second.end) == pytest.approx((7, 10, 1, 4), abs=0.35)


@pytest.mark.parametrize("frame", [27, 33])
def test_a_boundary_is_where_the_picture_changes_between_keyframes(frame):
    [span] = spans([-6, -6, -6, 6, 6, 6], change=np.eye(60)[frame])
    assert span.start == pytest.approx(frame / RATE)


def test_a_missing_thing_vetoes_a_clause_but_a_faint_one_does_not_rank_it():
    best, other, vetoed = spans([4, 7, 9], [6, 2, -3], cuts=[1, 2])
    assert (best.start, other.start, vetoed.start) == (1, 0, 2)
    assert vetoed.logit < 0 < other.logit


def test_a_phrase_that_only_names_a_thing_is_as_likely_as_the_thing():
    assert spans([SURE], 1.5)[0].logit == pytest.approx(1.5)
