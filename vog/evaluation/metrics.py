"""Acc, SAcc, Cons, VAcc and top1, for any number of thresholds at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vog.data.released import MOST_ROLES
from vog.evaluation import credit, released
from vog.evaluation.picks import Picks

if TYPE_CHECKING:
    from vog.data.store import Store

ROWS = ("paper", "released")
METRICS = ("acc", "sacc", "cons", "vacc")
FIGURES = (*(f"{row}.{metric}" for row in ROWS for metric in METRICS), "top1")
_GT5 = 5
_CANDIDATES = [0.01, 0.02, *(n / 20 for n in range(1, 20)), 0.98, 0.99]


def default_threshold(strategy: str, trained_proposals: int, evaluated_proposals: int) -> float:
    """The paper's: 0.2 for GT5, 0.1 for P100, and 0.5 for a GT5 model on P100 (its appendix E)."""
    if strategy in ("svsq", "sep"):
        return 0.0
    if evaluated_proposals <= _GT5:
        return 0.2
    return 0.5 if trained_proposals <= _GT5 else 0.1


def best_threshold(store: Store, picks: Picks, strategy: str) -> float:
    """The one with the highest `paper` accuracy. Of several, the middle one is the safest on other data."""
    earned = per_query(store, picks, strategy, _CANDIDATES)["paper.acc"][0].sum(1)
    best = np.flatnonzero(earned == earned.max())
    return _CANDIDATES[best[len(best) // 2]]


def score(store: Store, picks: Picks, strategy: str, threshold: float) -> dict[str, Any]:
    """`queries`, the four metrics under `paper` and under `released`, and `top1`, in percent."""
    return score_thresholds(store, picks, strategy, [threshold])[0]


def score_thresholds(
    store: Store, picks: Picks, strategy: str, thresholds: Sequence[float]
) -> list[dict[str, Any]]:
    percent = {
        name: (100 * earned.sum(1) / possible.sum()).tolist()
        for name, (earned, possible) in per_query(store, picks, strategy, thresholds).items()
    }
    return [
        {"queries": len(picks)} | nested({name: percent[name][t] for name in FIGURES})
        for t in range(len(thresholds))
    ]


def nested(figures: dict[str, Any]) -> dict[str, Any]:
    """Values by the names in FIGURES, as a result holds them: under `paper`, `released` and `top1`."""
    rows = {row: {metric: figures[f"{row}.{metric}"] for metric in METRICS} for row in ROWS}
    return rows | {"top1": figures["top1"]}


def outcomes(store: Store, picks: Picks, strategy: str, threshold: float) -> list[dict[str, Any]]:
    """For each query, the share of each figure that it earns, from 0 to 1."""
    results = per_query(store, picks, strategy, [threshold])
    shares = np.stack([results[name][0][0] / results[name][1] for name in FIGURES], 1)
    return [nested(dict(zip(FIGURES, row, strict=True))) for row in shares.tolist()]


def per_query(
    store: Store, picks: Picks, strategy: str, thresholds: Sequence[float]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For `paper.acc`, ..., `top1`: what each query earns [T, Q] and what it could earn [Q]."""
    e = credit.Evidence(store, picks)
    limits = np.array(thresholds, np.float32)[:, None]
    _, first, roles = np.unique(e.owner, return_index=True, return_counts=True)

    def over_roles(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        return operation.reduceat(values.astype(float), first, axis=1)

    def agreement(codes: np.ndarray, ignored: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray]:
        same = over_roles(
            np.minimum, (codes == codes[:, first[e.owner]]) & (codes != credit.NOWHERE) | ignored
        )
        return same, same * (codes[:, first] == picks.target)

    earned, codes = credit.paper(e, strategy, limits)
    cons, vacc = agreement(codes, False)
    ones = np.ones(len(picks))
    results = {
        "paper.acc": (over_roles(np.add, earned), roles),
        "paper.sacc": (over_roles(np.multiply, earned), ones),
        "paper.cons": (cons, ones),
        "paper.vacc": (vacc, ones),
        "top1": (over_roles(np.add, credit.top1(e)[None]).repeat(len(limits), 0), roles),
    }

    # The authors' code never looks past the fifth role, and weighs each query by its groundable roles.
    late = e.place >= MOST_ROLES
    earned, codes = released.credit(e, strategy, limits)
    right = over_roles(np.add, earned & ~late)
    cons, vacc = agreement(codes, late)
    weight = roles * ~late[first]
    return results | {
        "released.acc": (right, roles),
        "released.sacc": ((right == roles) * roles, roles),
        "released.cons": (cons * weight, roles),
        "released.vacc": (vacc * weight, roles),
    }
