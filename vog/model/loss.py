"""The training loss of the paper's model."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import softplus

from vog.data.batch import Batch
from vog.model.grounder import Logits
from vog.model.kernels import MASKED


def grounding_loss(logits: Logits, batch: Batch, ranking: float = 0.0) -> Tensor:
    """Paper eq. 2, plus SEP's verb loss. The batch's weights do the masking and the averaging."""
    assert batch.labels is not None and batch.weights is not None
    roles = logits.roles.to(batch.labels.dtype)
    loss = bce(roles, batch.labels, batch.weights, reduction="sum")
    if ranking:
        loss = loss + ranking * _ranking(*(x.flatten(1) for x in (roles, batch.labels, batch.weights)))
    if logits.verbs is not None and batch.verb_labels is not None:
        loss = loss + bce(logits.verbs.to(loss.dtype), batch.verb_labels, batch.verb_weights, reduction="sum")
    return loss


def _ranking(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Each positive's cross-entropy in a softmax with all of its role's negatives. Each is [R, proposals]."""
    rivals = logits.masked_fill((labels > 0) | (weights == 0), MASKED).logsumexp(1, keepdim=True)
    return (softplus(rivals - logits) * labels * weights).sum()
