"""The records that importers hand to the store. Boxes are x1, y1, x2, y2 in the clip's own pixels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vog.errors import UserError

SPLITS = ("train", "val", "test")
MAIN_ROLES = ("ARG0", "ARG1", "ARG2", "ARGM-LOC")
MAX_ROLES = 32  # of a query
MAX_SIZES = {"frames": 100, "proposals": 1000, "proposal_width": 16384, "segment_width": 16384}
OPEN_VOCABULARY = "open-vocabulary"  # the extractor whose features can be compared with text
NO_FEATURES = {"name": "none"}  # the extractor of a store that has only sentences and boxes


@dataclass
class Role:
    name: str  # ARG0, V, ARGM-LOC, ...
    words: list[str]
    lemmas: list[str]  # what the sampler contrasts; the first is the head
    boxes: list[list[float]] = field(default_factory=list)  # a role with a box is groundable
    frames: list[int] = field(default_factory=list)  # one per box, counted in sampled frames


@dataclass
class Query:
    """One verb of a sentence, with its roles in sentence order."""

    id: str
    clip: str
    split: str
    sentence: str
    roles: list[Role]
    # Fixed evaluation distractors, as clip ids. The store draws them where they are None.
    contrastive: list[str] | None = None
    random: list[str] | None = None


@dataclass
class Clip:
    id: str
    source: str  # the video that the clip was cut from
    width: float
    height: float
    # Every annotated box of the clip in file order, whichever query it belongs to.
    boxes: list[list[float]] = field(default_factory=list)
    frames: list[int] = field(default_factory=list)
    video: str | None = None  # where its pixels are, if anywhere
    times: list[float] = field(default_factory=list)  # seconds of each sampled frame in `video`
    numbers: list[int] = field(default_factory=list)  # and each one's frame number there
    pictures: str | None = None  # a fingerprint of what it shows, which no id or extractor changes


@dataclass(frozen=True)
class Layout:
    """What every clip's features in a store have in common."""

    extractor: dict[str, Any]  # its identity: a `name`, and any settings that change its output
    frames: int
    proposals: int
    proposal_width: int
    segment_width: int

    def __post_init__(self) -> None:
        for name, most in MAX_SIZES.items():
            if not 1 <= (value := getattr(self, name)) <= most:
                raise UserError(f"{name}={value} is not possible: it must be from 1 to {most}.")


@dataclass
class Features:
    """One clip's extracted features. In frame f, only the first `counts[f]` proposals are real."""

    features: np.ndarray  # [F, P, D] float16
    segments: np.ndarray  # [F, S] float16
    boxes: np.ndarray  # [F, P, 4] float32
    scores: np.ndarray  # [F, P] float32, the detector's confidence
    counts: np.ndarray  # [F] int32
