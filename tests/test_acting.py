"""The choice of an agent and a patient among synthetic tracks."""

import numpy as np
import pytest

from vog.ground.acting import best_pair
from vog.tracking.tracks import Track


def track(start, end, score=0.4):
    """A box 40 wide, whose left edge goes from `start` to `end`."""
    left, frames = np.linspace(start, end, 10), np.arange(10)
    boxes = np.stack([left, 0 * left, left + 40, 0 * left + 80], 1)
    return Track(np.zeros(3, int), frames, frames / 10, boxes, score, abs(end - start) / 500)


@pytest.mark.parametrize("way", [1, -1])
def test_of_two_look_alikes_the_one_behind_chases(way):
    behind, ahead = track(0, way * 200), track(way * 70, way * 270)
    for options in [behind, ahead], [ahead, behind]:
        agent, patient, doubt = best_pair(options, options, are_alike=True)
        assert agent is behind and patient is ahead and doubt == pytest.approx(0)


def test_the_patient_is_touched_unless_the_model_is_sure_of_another():
    hand, touched = track(0, 0), track(30, 30, 0.3)
    assert best_pair([hand], [track(300, 300, 0.6), touched], False)[1] is touched
    assert best_pair([hand], [far := track(300, 300, 0.9), track(30, 30, 0.05)], False)[1] is far


def test_an_agent_who_runs_from_the_patient_is_doubted():
    behind, ahead = track(0, 200), track(70, 270)
    assert best_pair([behind], [ahead], False).doubt == pytest.approx(0)
    assert best_pair([ahead], [behind], False).doubt > 1
    assert best_pair([track(70, 70)], [track(0, 0)], False).doubt == pytest.approx(0)
