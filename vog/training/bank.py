"""Fit a model's bank to the training split, before its first step."""

import numpy as np
import torch
import torch.nn.functional as F

from vog.config import Config
from vog.data.gather import gather
from vog.data.store import Store
from vog.data.strategies import positions
from vog.model.bank import SentenceBank
from vog.model.detections import Detections

READ_AT_ONCE = 32


def fit_bank(bank: SentenceBank, config: Config, store: Store) -> None:
    """On as many training queries as the bank holds, drawn by the run's seed."""
    texts, roles = store.texts, store.roles
    queries = np.random.default_rng(config.seed).permutation(store.rows("train"))[: len(bank.sentences)]
    queries.sort()  # the store is then read in order
    nouns = (texts.role_nouns[slice(*roles.offsets[query : query + 2])] for query in queries)
    first = [rows[(rows > 0).argmax()] for rows in nouns]
    bank.actor.copy_(F.normalize(torch.from_numpy(texts.nouns[first]).float().mean(0), dim=0))

    descriptions = []
    for start in range(0, len(queries), READ_AT_ONCE):
        clips = store.query_clips[queries[start : start + READ_AT_ONCE], None]
        visual = gather(store, clips, config.data.proposals)
        visual["boxes"] = positions(visual["boxes"], store.clip_sizes[clips], "svsq")[..., :4]
        features, segments, boxes, valid = (
            torch.from_numpy(visual[name]) for name in ("features", "segments", "boxes", "valid")
        )
        found = Detections(features.float(), len(bank.actor))
        descriptions.append(bank.describe(found, segments.float(), boxes, valid)[:, 0])
    bank.fit(torch.cat(descriptions), torch.from_numpy(texts.sentences[queries]))
