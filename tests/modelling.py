"""Tiny models, and batches for them."""

import numpy as np
import torch

from vog.data.plan import BatchPlan
from vog.data.released import conventions_of
from vog.data.sampling import Groups
from vog.model.loss import grounding_loss
from vog.recipes import from_dict
from vog.run import Run

TINY = {
    "model": {
        "word_width": 6,
        "lstm_width": 7,
        "lstm_dropout": 0,
        "role_width": 5,
        "proposal_width": 8,
        "segment_width": 6,
        "classifier_width": 9,
        "objects": {"dropout": 0},
        "multimodal": {"dropout": 0},
    },
    "train": {"epochs": 2, "lr": 0.003, "log_steps": 1},
}
PLUS = [
    "model.role_names=true",
    "model.rotary=true",
    "model.prior=true",
    "model.bank=30",
    "train.ranking=1",
    "train.calibrate=true",
]
DROPOUT = ["model.lstm_dropout=0.1", "model.objects.dropout=0.2", "model.multimodal.dropout=0.2"]


def tiny(*overrides):
    return from_dict(TINY, overrides)


def unsaved_run(config, store):
    return Run("", config, store.layout, conventions_of(config).vocabulary(store), store.id, store.url)


def first_batch(run, store, static=False):
    plan = BatchPlan(run.config, store)
    rows = plan.gather(plan.sample(0, 0, 1))
    return run.collator(store, static=static)(Groups.of(rows), rows, rows["weight"])


def seeded_model(run):
    """Position weights are made large, so that a wrong bias cannot hide."""
    torch.manual_seed(0)
    model = run.new_model()
    for name, weight in model.named_parameters():
        if name.endswith("position.weight"):
            weight.data *= 20
        if name == "classifier.logit.weight" and run.has_prior:  # zeros would hide the rest of the model
            weight.data.normal_(std=0.1)
        if name.startswith(("prior.bank.", "language.names")):
            weight.data.normal_(std=0.1)
    return model


def in_float64(batch):
    return batch.map(lambda x: x.double() if x.is_floating_point() else x)


def logits_and_gradients(model, batch):
    """The logits that the loss counts, and the gradient of every weight."""
    model.zero_grad()
    logits = model(batch)
    grounding_loss(logits, batch).backward()
    gradients = [weight.grad.clone() for weight in model.parameters() if weight.grad is not None]
    return [logits.roles.detach()[batch.weights > 0], *gradients]


def relative_error(found, expected):
    found, expected = (x.detach().double().cpu().numpy() for x in (found, expected))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
