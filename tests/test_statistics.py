"""Intervals and tests keep their promises on simulated figures, whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from vog.evaluation.statistics import CANNOT_TELL, REAL, THESE_RUNS, Tally, difference, summary

TRIALS = 1000


def tally(right):
    """`right` [seeds, videos] is the share of each video's queries."""
    right = np.atleast_2d(right)
    return Tally(right / right.shape[1], np.full(right.shape[1], 1 / right.shape[1]), "same")


def simulated(rng, ease, seeds, seed_spread, gain=0.0):
    """Each video has three queries, which are right or wrong by its ease and the seed's luck."""
    return tally(rng.binomial(3, ease + gain + rng.normal(0, seed_spread, (seeds, 1))) / 3)


def rate_of_claims(seeds, seed_spread, gain=0.0):
    rng, claims = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        ease = rng.uniform(0.25, 0.75, 150)
        first, second = (
            simulated(rng, ease, n, seed_spread, g) for n, g in zip(seeds, (0, gain), strict=True)
        )
        claims += difference(first, second)["verdict"] != CANNOT_TELL
    return claims / TRIALS


@pytest.mark.parametrize(
    ("seeds", "seed_spread"), [((1, 1), 0), ((3, 3), 0), ((3, 3), 0.04), ((5, 5), 0.04), ((1, 4), 0.04)]
)
def test_about_one_claim_in_twenty_is_false(seeds, seed_spread):
    assert 0.015 < rate_of_claims(seeds, seed_spread) < 0.075


def test_a_real_gain_is_found():
    assert rate_of_claims((3, 3), 0.01, gain=0.1) > 0.85


@pytest.mark.parametrize(("seeds", "seed_spread"), [(1, 0), (3, 0.04)])
def test_an_interval_holds_the_truth_about_nineteen_times_in_twenty(seeds, seed_spread):
    rng = np.random.default_rng(0)
    runs = (simulated(rng, rng.uniform(0.25, 0.75, 150), seeds, seed_spread) for _ in range(TRIALS))
    assert (
        0.92 < np.mean([low < 50 < high for low, high in (summary(run)["interval"] for run in runs)]) < 0.98
    )


def test_one_seed_each_is_the_paired_t_test_and_is_never_called_real():
    rng = np.random.default_rng(0)
    first = rng.random(40) * 0.8
    second = first + rng.normal(0.03, 0.05, 40)
    test, expected = difference(tally(first), tally(second)), stats.ttest_rel(second, first)
    assert (test["p"], test["verdict"]) == (pytest.approx(expected.pvalue), THESE_RUNS)
    assert test["interval"] == pytest.approx(100 * np.array(expected.confidence_interval()))
    assert difference(tally(first), tally(second), 4)["p"] == pytest.approx(4 * expected.pvalue)


def test_videos_that_all_agree_leave_welchs_test_of_the_seeds():
    first, second = [0.30, 0.32, 0.35], [0.45, 0.52, 0.49, 0.6]
    test = difference(*(tally(np.outer(seeds, np.ones(50))) for seeds in (first, second)))
    assert test["p"] == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)
    assert test["verdict"] == REAL


def test_little_evidence_proves_nothing():
    assert difference(tally(np.zeros(3)), tally(np.ones(3)))["verdict"] == CANNOT_TELL
    assert difference(tally(np.ones(30)), tally(np.ones(30)))["p"] == 1
    low, high = summary(tally(np.ones(10)))["interval"]
    assert 60 < low < 75 and high == pytest.approx(100)
    assert summary(tally([0.5]))["interval"] == pytest.approx([0, 100], abs=1)
