"""The open-vocabulary detector's own score of stored proposals, for any noun."""

import torch
import torch.nn.functional as F
from torch import Tensor


class Detections:
    def __init__(self, features: Tensor) -> None:
        """`features` [B, C, F, P, D] are class embeddings, then each logit's shift and scale."""
        self.embeddings = F.normalize(features[..., :-2], dim=-1)
        self.shift, self.scale = features[:, None, ..., -2], features[:, None, ..., -1]

    def log_scores(self, nouns: Tensor) -> Tensor:
        """[B, K, C, F, P] for unit `nouns` [B, K, D - 2]."""
        cosines = torch.einsum("bcfpd,bkd->bkcfp", self.embeddings, nouns)
        return F.logsigmoid((cosines + self.shift) * self.scale)
