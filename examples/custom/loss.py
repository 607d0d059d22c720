"""A loss of your own: the focal loss, which counts easy proposals for less."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from vog.data.batch import Batch
from vog.model.grounder import Logits


def focal(logits: Logits, batch: Batch, gamma: float = 2.0) -> Tensor:
    assert batch.labels is not None and batch.weights is not None
    errors = binary_cross_entropy_with_logits(
        logits.roles.float(), batch.labels, reduction="none"
    )  # [R, C, F, P]
    doubt = (-(-errors).expm1()).clamp_min(1e-6)  # one minus the probability of the right answer
    return (batch.weights * doubt**gamma * errors).sum()
