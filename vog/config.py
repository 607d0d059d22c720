"""Every setting of a run. The defaults are VOGNet on SPAT, at the released code's sizes.

A new setting also needs a line in `run_format.UNRECORDED`, which says what it was for older runs.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

from vog.rules import one_of, rule, within

STRATEGIES = ("svsq", "sep", "temp", "spat")
MAX_CLIPS, MAX_WIDTH, MAX_LAYERS, MAX_BATCH = 8, 8192, 64, 65536
TRACKERS = ("wandb", "mlflow")

Strategy = Annotated[str, one_of(*STRATEGIES)]
Clips = Annotated[int, within(1, MAX_CLIPS)]
Width = Annotated[int, within(1, MAX_WIDTH)]
Layers = Annotated[int, within(0, MAX_LAYERS)]
Heads = Annotated[int, within(1, MAX_LAYERS)]
BatchSize = Annotated[int, within(1, MAX_BATCH)]
Seed = Annotated[int, within(0, 2**32 - 1)]
Share = Annotated[float, rule(lambda p: 0 <= p < 1, "from 0 to below 1")]
POSITIVE = rule(lambda x: 0 < x < math.inf, "above 0")
Proposals = Annotated[
    str,
    rule(
        lambda text: text in ("all", "gt5") or (text.isdecimal() and int(text) > 0),
        "all, gt5 or a number of proposals",
    ),
]
Trackers = Annotated[list[str], rule(lambda names: set(names) <= set(TRACKERS), "[wandb], [mlflow] or both")]
Betas = Annotated[
    list[float],
    rule(lambda pair: len(pair) == 2 and 0 <= min(pair) <= max(pair) < 1, "two numbers from 0 to below 1"),
]


@dataclass
class DataConfig:
    strategy: Strategy = "spat"
    clips: Clips = 4  # in a training group; SVSQ always has one
    sampling: Annotated[str, one_of("cs", "rnd", "cs+rnd")] = "cs+rnd"
    proposals: Proposals = "all"  # "gt5", or how many of each frame's best to keep
    # Under Ray Train: on the "worker", or as a Ray Data "stream".
    gather: Annotated[str, one_of("auto", "worker", "stream")] = "auto"


@dataclass
class TransformerConfig:
    layers: Layers = 1  # 0 leaves the transformer out
    heads: Heads = 3
    head_width: Width | None = None  # width / heads, rounded up
    relative_position: bool = True
    dropout: Share = 0.2


@dataclass
class RelationsConfig:
    width: Width = 64
    layers: Layers = 2  # 0 scores each box alone
    heads: Heads = 4
    across: bool = True  # a thing's candidates see the other things', and not only each other
    candidates: Width = 12  # of a thing, in a frame
    dropout: Share = 0.1


@dataclass
class ModelConfig:
    # Or "relations", the shipped model, which has only `relations` and `bank` below.
    kind: Annotated[str, one_of("paper", "relations")] = "paper"
    relations: RelationsConfig = field(default_factory=RelationsConfig)
    word_width: Width = 512
    lstm_width: Width = 1024
    lstm_layers: Annotated[int, within(1, MAX_LAYERS)] = 2
    lstm_dropout: Share = 0.1
    role_width: Width = 256
    proposal_width: Width = 256
    segment_width: Width = 256
    classifier_width: Width = 256
    quick_start: bool = False  # initial weights with which a narrow model learns in a short run
    role_names: bool = False  # a role knows whether it is ARG0, V, ...
    rotary: bool = False  # the object transformer sees where one box is from another
    prior: bool = False  # start from the zero-shot grounder, if the store's extractor has one
    # How many training sentences the prior is fitted to; 0 leaves it as it is.
    bank: Annotated[int, within(0, MAX_BATCH)] = 0
    objects: TransformerConfig = field(default_factory=TransformerConfig)
    multimodal: TransformerConfig = field(default_factory=TransformerConfig)


@dataclass
class TrainConfig:
    epochs: Annotated[int, POSITIVE] = 10
    batch: BatchSize = 4  # queries per optimiser step, over all workers
    accumulate: BatchSize = 1  # parts into which each worker cuts its share
    lr: Annotated[float, POSITIVE] = 1e-4
    betas: Betas = field(default_factory=lambda: [0.9, 0.99])
    weight_decay: Annotated[float, within(0, 1000)] = 0.0  # decoupled, as in AdamW
    warmup_steps: Annotated[int, within(0, 2**32 - 1)] = 0
    schedule: Annotated[str, one_of("constant", "cosine")] = "constant"
    # Weight of a softmax loss over the group, beside the paper's.
    ranking: Annotated[float, within(0, 1000)] = 0.0
    calibrate: bool = False  # choose the threshold on validation, and keep it with the checkpoint
    # Bf16 on a GPU that has it; on such a CPU, for training a large model.
    precision: Annotated[str, one_of("auto", "fp32", "bf16")] = "auto"
    cuda_graphs: bool = True
    worker_graphs: bool = False  # with several workers too, which has yet to run on a GPU
    log_steps: Annotated[int, POSITIVE] = 50
    trackers: Trackers = field(default_factory=list)  # told the metrics, besides TensorBoard
    checkpoint_steps: Annotated[int, POSITIVE] | None = None
    checkpoint_seconds: Annotated[float, POSITIVE] = 600.0


@dataclass
class EvalConfig:
    strategy: Strategy | None = None  # as in training
    clips: Clips = 4
    sampling: Annotated[str, one_of("cs", "rnd")] = "cs"
    proposals: Proposals | None = None  # as in training
    threshold: Share | None = None  # the paper's, by strategy and proposals
    batch: BatchSize | None = None  # by the size of a group


@dataclass
class CustomConfig:
    """A user's own code, each as {use: FILE.py:Name} and its settings. See `vog.custom`."""

    model: dict[str, Any] = field(default_factory=dict)
    loss: dict[str, Any] = field(default_factory=dict)


@dataclass
class Config:
    seed: Seed = 0
    released: bool = False  # batch, label and weigh the loss as the authors' code does
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    custom: CustomConfig = field(default_factory=CustomConfig)
