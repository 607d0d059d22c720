"""Quick forms of the model's operations. Each gives what the plain one would, to rounding."""

from vog.model.kernels.attention import MASKED, Bias, Heads, attend
from vog.model.kernels.lstm import bilstm
from vog.model.kernels.masks import dropout
from vog.model.kernels.pairs import Pairs, attend_pairs, frame_by_frame, linear_of_pairs
from vog.model.kernels.products import Linear, linear, take

__all__ = [
    "MASKED",
    "Bias",
    "Heads",
    "Linear",
    "Pairs",
    "attend",
    "attend_pairs",
    "bilstm",
    "dropout",
    "frame_by_frame",
    "linear",
    "linear_of_pairs",
    "take",
]
