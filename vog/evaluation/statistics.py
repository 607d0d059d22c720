"""How sure a figure is, and whether two figures really differ.

A figure is noisy in two ways: other videos could have been drawn to score it, and another seed would have
trained other weights. Videos are the unit, since the queries of one video are not independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtr, stdtrit

from vog.evaluation.metrics import per_query
from vog.evaluation.picks import Picks
from vog.formats import checksum

if TYPE_CHECKING:
    from vog.data.store import Store

ALPHA = 0.05
REAL, THESE_RUNS, CANNOT_TELL = "real", "these runs only", "cannot tell"
UNPAIRED: dict[str, Any] = {"difference": None, "interval": None, "p": None, "verdict": CANNOT_TELL}


@dataclass
class Tally:
    """One figure of S runs that differ only by seed, by each of V source videos."""

    earned: np.ndarray  # [S, V]; a run's row adds up to its figure, from 0 to 1
    share: np.ndarray  # [V] the most that each video can earn
    queries: str  # equal for two tallies that can be paired

    @classmethod
    def of_seeds(cls, runs: Sequence[Tally]) -> Tally:
        return cls(np.concatenate([run.earned for run in runs]), runs[0].share, runs[0].queries)

    @property
    def values(self) -> np.ndarray:
        return self.earned.sum(1)

    @property
    def residuals(self) -> np.ndarray:
        """[S, V] what a video earns beyond its share of the run's figure."""
        return self.earned - self.values[:, None] * self.share

    def seed_noise(self) -> np.ndarray:
        """The variance of one run's figure over seeds, and the part of it that is each video's own luck."""
        if len(self.earned) == 1:
            return np.zeros(2)
        return np.array([self.values.var(ddof=1), _video_noise(self.residuals.std(0, ddof=1))])


def tallies(store: Store, picks: Picks, strategy: str, threshold: float) -> dict[str, Tally]:
    """Of one run, for each of `paper.acc`, ..., `top1`. The order of the store changes nothing."""
    sources = store.clips["source"].take(store.query_clips[picks.queries]).to_pylist()
    _, video = np.unique(sources, return_inverse=True)
    queries = checksum(sorted(zip(store.queries["id"].take(picks.queries).to_pylist(), sources, strict=True)))
    return {
        name: Tally(
            np.bincount(video, earned[0])[None] / possible.sum(),
            np.bincount(video, possible) / possible.sum(),
            queries,
        )
        for name, (earned, possible) in per_query(store, picks, strategy, [threshold]).items()
    }


def _video_noise(residuals: np.ndarray) -> float:
    """The variance of a sum over videos."""
    return float(np.square(residuals).sum()) * len(residuals) / max(len(residuals) - 1, 1)


def _variance(residuals: np.ndarray, seeds: Sequence[tuple[np.ndarray, int]]) -> tuple[float, float]:
    """Of a mean over seeds and videos, with its degrees of freedom by Satterthwaite's rule.

    `residuals` are [V]. `seeds` has the `seed_noise` of each mean, and its degrees of freedom. Each video's
    own luck shows among both the seeds and the videos, so it is taken out once.
    """
    by_video, videos = _video_noise(residuals), max(len(residuals) - 1, 1)
    parts = [(noise[0], freedom) for noise, freedom in seeds if noise[0] > 1e-18]
    twice = sum(noise[1] for noise, _ in seeds) if parts else 0
    parts.append((max(by_video - twice, 0), videos))
    total = float(sum(part for part, _ in parts))
    return total, total**2 / sum(part**2 / freedom for part, freedom in parts) if total > 1e-18 else videos


def summary(tally: Tally) -> dict[str, Any]:
    """The mean and standard deviation over seeds, and a 95% interval of that mean, in percent.

    It is Wilson's interval for as many independent trials as would have that variance, so it has a width even
    at 0 and at 100.
    """
    (seeds, videos), mean = tally.earned.shape, float(tally.values.mean().clip(0, 1))
    variance, freedom = _variance(tally.residuals.mean(0), [(tally.seed_noise() / seeds, seeds - 1)])
    trials = max(mean * (1 - mean) / variance, 1) if variance > 1e-18 else videos
    pull = stdtrit(freedom, 1 - ALPHA / 2) ** 2 / trials
    reach = np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    ends = (mean + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return {
        "mean": 100 * mean,
        "std": 100 * float(tally.values.std(ddof=1)) if seeds > 1 else None,
        "interval": (100 * ends.clip([0, mean], [mean, 1])).tolist(),
    }


def difference(first: Tally, second: Tally, comparisons: int = 1) -> dict[str, Any]:
    """`second` minus `first`, in points, with a t-test that pairs videos and not seeds.

    The test allows for being one of so many `comparisons`, by Bonferroni's rule.
    """
    if first.queries != second.queries:
        return UNPAIRED
    counts = [len(tally.earned) for tally in (first, second)]
    # A lone run is taken to vary as the other side's do, so it adds to their noise.
    scale = 1 if min(counts) > 1 else 1 + max(counts)
    seeds = [(t.seed_noise() * scale / n, n - 1) for t, n in zip((first, second), counts, strict=True)]
    gains = second.earned.mean(0) - first.earned.mean(0)
    gain = float(gains.sum())
    variance, freedom = _variance(second.residuals.mean(0) - first.residuals.mean(0), seeds)
    error = max(variance**0.5, 1e-12)
    # However large the gain, it may be chance that a few videos all lean one way.
    least = 2.0 ** (1 - int((np.abs(gains) > 1e-12).sum()))
    p = min(1.0, comparisons * max(2 * float(stdtr(freedom, -abs(gain) / error)), least))
    reach = float(stdtrit(freedom, 1 - ALPHA / 2 / comparisons)) * error
    return {
        "difference": 100 * gain,
        "interval": [100 * max(gain - reach, -1), 100 * min(gain + reach, 1)],
        "p": p,
        "verdict": CANNOT_TELL if p >= ALPHA else REAL if max(counts) > 1 else THESE_RUNS,
    }
