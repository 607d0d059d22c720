"""What the model and the loss are given.

The axes are those of model/grounder.py.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor


@dataclass
class Tensors:
    def tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{name: change(value) for name, value in self.tensors().items()})


@dataclass
class Batch(Tensors):
    strategy: str

    features: Tensor  # [B, C, F, P, D]
    segments: Tensor  # [B, C, F, S]
    positions: Tensor  # [B, C, F, P, 5]
    valid: Tensor | None  # [B, C, F, P]; None where no proposal is padding

    # Words are packed as in torch's PackedSequence: the first word of each query, longest query
    # first, then the second word of each that has one, and so on.
    words: Tensor  # [W] vocabulary ids
    steps: tuple[int, ...]  # how many queries have a first word, a second word, ...
    mirror: Tensor  # [W] the order that reads every query backwards
    ends: Tensor  # [B, 2] where each query's first and last word are in `words`
    spans: Tensor  # [B, K, 2] the same for each role
    role_names: Tensor  # [B, K] rows of ROLE_NAMES
    role_present: Tensor  # [B, K] False in empty slots
    role_keys: Tensor  # [B, K] the slots that may be attended to

    scored: Tensor  # [2, R] the query and the slot of each role that needs logits

    clauses: Tensor | None = None  # [B, S] for a model with a prior; see Texts
    sentences: Tensor | None = None  # [B, S]
    nouns: Tensor | None = None  # [B, K, D - 2]

    labels: Tensor | None = None  # [R, C, F, P]
    weights: Tensor | None = None  # [R, C, F, P]; over all parts of a step, they make the step's loss
    verb_labels: Tensor | None = None  # [B, C]
    verb_weights: Tensor | None = None  # [B, C]
