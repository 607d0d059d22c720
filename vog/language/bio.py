"""Role spans over words, and their BIO tags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

VERB_ROLES = frozenset(("V", "C-V"))


class Argument(NamedTuple):
    role: str
    start: int  # in words, half-open
    end: int


def check_tags(tags: object, words: int) -> None:
    """Raises ValueError unless `tags` is one BIO tag per word."""
    if not isinstance(tags, list) or len(tags) != words:
        raise ValueError(f"`tags` must be a list with one tag for each of the {words} words")
    for tag in tags:
        if not (tag == "O" or (isinstance(tag, str) and tag[:2] in ("B-", "I-") and tag[2:])):
            raise ValueError(f"{tag!r} is not O, B-<role> or I-<role>")


def arguments(tags: Sequence[str]) -> list[Argument]:
    """As in CoNLL's scorer, an I- tag that continues nothing opens a span."""
    found: list[Argument] = []
    for i, tag in enumerate(tags):
        if tag.startswith("I-") and found and (found[-1].role, found[-1].end) == (tag[2:], i):
            found[-1] = found[-1]._replace(end=i + 1)
        elif tag != "O":
            found.append(Argument(tag[2:], i, i + 1))
    return found


def tag_set(roles: Sequence[str]) -> list[str]:
    """O, then B and I of each role: the order that `decode` relies on."""
    return ["O", *(f"{prefix}-{role}" for role in roles for prefix in "BI")]


def decode(scores: np.ndarray) -> list[int]:
    """Viterbi over scores [words, tags]: the best path on which I-x only follows B-x or I-x."""
    inside = np.arange(2, scores.shape[1], 2)
    best = scores[0].copy()
    best[inside] = -np.inf
    sources = []
    for row in scores[1:]:
        source = np.full(len(row), best.argmax())
        source[inside] = inside - (best[inside - 1] >= best[inside])
        best = best[source] + row
        sources.append(source)
    path = [int(best.argmax())]
    for source in reversed(sources):
        path.append(int(source[path[-1]]))
    return path[::-1]
