"""The work that is timed. Each workload is built once, and returns a function that does some of it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from tempfile import mkdtemp
from typing import cast

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from vog.config import Config
from vog.data.plan import BatchPlan
from vog.data.sampling import Groups
from vog.data.store import Store
from vog.device import Device
from vog.evaluation import metrics
from vog.evaluation.picks import Picks, groundable
from vog.evaluation.predict import Evaluation
from vog.model.dense import DenseGrounder
from vog.model.grounder import Grounder
from vog.model.kernels import linear
from vog.model.loss import grounding_loss
from vog.run import Run
from vog.training import checkpoint, feed
from vog.training.loop import Trainer
from vog.training.step import Stepper

Work = Callable[[], int]  # returns how many units it did


def new_run(config: Config, store: Store) -> Run:
    return checkpoint.prepare_run(config, store, mkdtemp(dir=store.url))


def train(config: Config, store: Store, dense: bool) -> Work:
    """Whole steps of `vog train`, data included."""
    config.train.epochs = 1_000_000
    config.train.cuda_graphs &= not dense
    trainer = Trainer(new_run(config, store), store)
    if dense:
        trainer.stepper = Stepper(DenseGrounder(cast(Grounder, trainer.model)), config.train, trainer.device)

    def step() -> int:
        trainer.step()
        return config.train.batch

    return step


def evaluate(config: Config, store: Store, dense: bool) -> Work:
    """From the store to the picks, for a few batches."""
    run, device = new_run(config, store), Device(config.train.precision)
    model = run.new_model().to(device.where).eval()
    evaluation = Evaluation(run, store)
    if not device.is_cuda:
        evaluation.groups = evaluation.groups[: 200 // store.layout.proposals]
    timed = DenseGrounder(cast(Grounder, model)).eval() if dense else model
    return lambda: len(evaluation.predict(timed, device))


def load(config: Config, store: Store, dense: bool) -> Work:
    """Sampled, gathered and labelled batches, as the loop receives them."""
    config.train.epochs = 1_000_000
    plan, device = BatchPlan(config, store), Device()
    collate = new_run(config, store).collator(store)
    batches = feed.batches(plan, feed.sample_here(plan, 0), collate, device)
    return lambda: len(next(batches).features)


def sample(config: Config, store: Store, dense: bool) -> Work:
    plan, epochs = BatchPlan(config, store), count()
    return lambda: len(plan.sampler.draw(plan.queries, config.data.clips, "cs", config.seed, next(epochs)))


def score(config: Config, store: Store, dense: bool) -> Work:
    """Both rows of metrics and top1, from random picks."""
    groups, rng = Evaluation(new_run(config, store), store).groups, np.random.default_rng(0)
    shape = len(groundable(store, groups.queries)[0]), groups.clips.shape[1], store.layout.frames
    corners = rng.random((*shape, 2), np.float32) * 250
    clip_scores = rng.random(groups.clips.shape)
    boxes, scores = np.concatenate([corners, corners + 100], -1), rng.random(shape, np.float32) ** 8
    picks = Picks(groups.queries, groups.clips, groups.target, clip_scores, clip_scores, boxes, scores)
    return lambda: metrics.score(store, picks, config.data.strategy, 0.2)["queries"]


def matmul(config: Config, store: Store, dense: bool) -> Work:
    """Floating-point operations in a large product, by the fastest route that the model has."""
    device = Device(config.train.precision)
    size = 8192 if device.is_cuda else 2048
    x = torch.randn(size, size, device=device.where, dtype=torch.bfloat16 if device.bf16 else torch.float32)
    return lambda: 2 * size * linear(x, x).numel()


def operations(config: Config, store: Store, training: bool) -> float:
    """Floating-point operations in our matrix products for one query, recomputation included."""
    run = new_run(config, store)
    model, groups = run.new_model().train(training), 200 // store.layout.proposals
    plan = BatchPlan(replace(config, train=replace(config.train, batch=groups, accumulate=1)), store)
    rows = plan.gather(plan.sample(0, 0, 1))
    batch = run.collator(store)(Groups.of(rows), rows, rows["weight"] if training else None)
    onednn = {torch.ops.mkldnn._linear_pointwise: lambda x, weight, *_, **__: 2 * x[0] * x[1] * weight[0]}
    with torch.set_grad_enabled(training), FlopCounterMode(display=False, custom_mapping=onednn) as counter:
        logits = model(batch)
        if training:
            grounding_loss(logits, batch).backward()
    return counter.get_total_flops() / groups
