from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from vog.data.batch import Batch
from vog.model.grounder import Logits


def grounding_loss(logits: Logits, batch: Batch) -> Tensor:
    """Paper eq. 2, plus SEP's verb loss. The batch's weights do the masking and the averaging."""
    assert batch.labels is not None
    loss = bce(logits.roles.to(batch.labels.dtype), batch.labels, batch.weights, reduction="sum")
    if logits.verbs is not None and batch.verb_labels is not None:
        loss = loss + bce(logits.verbs.to(loss.dtype), batch.verb_labels, batch.verb_weights, reduction="sum")
    return loss
