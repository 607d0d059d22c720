"""Every setting of a run. The defaults are VOGNet on SPAT, at the released code's sizes.

A new setting also needs a line in `run_format.UNRECORDED`, which says what it was for older runs.
"""

import math
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from vog.errors import UserError

STRATEGIES = ("svsq", "sep", "temp", "spat")
MAX_CLIPS, MAX_WIDTH, MAX_LAYERS, MAX_BATCH = 8, 8192, 64, 65536
TRACKERS = ("wandb", "mlflow")


class ImpossibleSetting(UserError):
    key = ""


@dataclass
class DataConfig:
    strategy: str = "spat"
    clips: int = 4  # in a training group; SVSQ always has one
    sampling: str = "cs+rnd"
    proposals: str = "all"  # "gt5", or how many of each frame's best to keep
    gather: str = "auto"  # under Ray Train: on the "worker", or as a Ray Data "stream"


@dataclass
class TransformerConfig:
    layers: int = 1  # 0 leaves the transformer out
    heads: int = 3
    head_width: int | None = None  # width / heads, rounded up
    relative_position: bool = True
    dropout: float = 0.2


@dataclass
class RelationsConfig:
    width: int = 64
    layers: int = 2  # 0 scores each box alone
    heads: int = 4
    across: bool = True  # a thing's candidates see the other things', and not only each other
    candidates: int = 12  # of a thing, in a frame
    dropout: float = 0.1


@dataclass
class ModelConfig:
    kind: str = "paper"  # or "relations", the shipped model, which has only `relations` and `bank` below
    relations: RelationsConfig = field(default_factory=RelationsConfig)
    word_width: int = 512
    lstm_width: int = 1024
    lstm_layers: int = 2
    lstm_dropout: float = 0.1
    role_width: int = 256
    proposal_width: int = 256
    segment_width: int = 256
    classifier_width: int = 256
    quick_start: bool = False  # initial weights with which a narrow model learns in a short run
    role_names: bool = False  # a role knows whether it is ARG0, V, ...
    rotary: bool = False  # the object transformer sees where one box is from another
    prior: bool = False  # start from the zero-shot grounder, if the store's extractor has one
    bank: int = 0  # how many training sentences the prior is fitted to; 0 leaves it as it is
    objects: TransformerConfig = field(default_factory=TransformerConfig)
    multimodal: TransformerConfig = field(default_factory=TransformerConfig)


@dataclass
class TrainConfig:
    epochs: int = 10
    batch: int = 4  # queries per optimiser step, over all workers
    accumulate: int = 1  # parts into which each worker cuts its share
    lr: float = 1e-4
    betas: list[float] = field(default_factory=lambda: [0.9, 0.99])
    weight_decay: float = 0.0  # decoupled, as in AdamW
    warmup_steps: int = 0
    schedule: str = "constant"
    ranking: float = 0.0  # weight of a softmax loss over the group, beside the paper's
    calibrate: bool = False  # choose the threshold on validation, and keep it with the checkpoint
    precision: str = "auto"  # bf16 on a GPU that has it; on such a CPU, for training a large model
    cuda_graphs: bool = True
    worker_graphs: bool = False  # with several workers too, which has yet to run on a GPU
    log_steps: int = 50
    trackers: list[str] = field(default_factory=list)  # told the metrics, besides TensorBoard
    checkpoint_steps: int | None = None
    checkpoint_seconds: float = 600.0


@dataclass
class EvalConfig:
    strategy: str | None = None  # as in training
    clips: int = 4
    sampling: str = "cs"
    proposals: str | None = None  # as in training
    threshold: float | None = None  # the paper's, by strategy and proposals
    batch: int | None = None  # by the size of a group


@dataclass
class CustomConfig:
    """A user's own code, each as {use: FILE.py:Name} and its settings. See `vog.custom`."""

    model: dict[str, Any] = field(default_factory=dict)
    loss: dict[str, Any] = field(default_factory=dict)


@dataclass
class Config:
    seed: int = 0
    released: bool = False  # batch, label and weigh the loss as the authors' code does
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    custom: CustomConfig = field(default_factory=CustomConfig)

    def __post_init__(self) -> None:
        for keys, allowed, wanted in _RULES:
            for key in keys.split():
                value = attrgetter(key)(self)
                if isinstance(value, str):  # the paper writes SPAT and GT5
                    part, name = key.rsplit(".", 1)
                    setattr(attrgetter(part)(self), name, value := value.strip().lower())
                if value is not None and not allowed(value):
                    error = ImpossibleSetting(f"{key}={value} is not possible: it must be {wanted}.")
                    error.key = key
                    raise error


def _one_of(keys: str, *choices: str) -> tuple:
    return keys, choices.__contains__, "one of " + ", ".join(choices)


def _within(keys: str, least: int, most: int) -> tuple:
    return keys, lambda n: least <= n <= most, f"from {least} to {most}"


def _both(name: str) -> str:
    return f" model.objects.{name} model.multimodal.{name} "


_RULES = [
    _one_of("data.strategy eval.strategy", *STRATEGIES),
    _one_of("model.kind", "paper", "relations"),
    _within("model.relations.width model.relations.candidates", 1, MAX_WIDTH),
    _within("model.relations.heads", 1, MAX_LAYERS),
    _within("model.relations.layers", 0, MAX_LAYERS),
    _within("train.weight_decay", 0, 1000),
    _one_of("data.sampling", "cs", "rnd", "cs+rnd"),
    _one_of("eval.sampling", "cs", "rnd"),
    _one_of("data.gather", "auto", "worker", "stream"),
    _one_of("train.schedule", "constant", "cosine"),
    _one_of("train.precision", "auto", "fp32", "bf16"),
    ("train.trackers", lambda names: all(name in TRACKERS for name in names), "[wandb], [mlflow] or both"),
    _within("data.clips eval.clips", 1, MAX_CLIPS),
    (
        "data.proposals eval.proposals",
        lambda text: text in ("all", "gt5") or (text.isdecimal() and int(text) > 0),
        "all, gt5 or a number of proposals",
    ),
    _within("model.word_width model.lstm_width model.role_width model.proposal_width", 1, MAX_WIDTH),
    _within("model.segment_width model.classifier_width" + _both("head_width"), 1, MAX_WIDTH),
    _within("model.bank", 0, MAX_BATCH),
    _within("model.lstm_layers" + _both("heads"), 1, MAX_LAYERS),
    _within(_both("layers"), 0, MAX_LAYERS),
    _within("train.batch train.accumulate eval.batch", 1, MAX_BATCH),
    _within("seed train.warmup_steps", 0, 2**32 - 1),
    (
        "train.epochs train.lr train.log_steps train.checkpoint_steps train.checkpoint_seconds",
        lambda x: 0 < x < math.inf,
        "above 0",
    ),
    _within("train.ranking", 0, 1000),
    (
        "model.lstm_dropout model.relations.dropout eval.threshold" + _both("dropout"),
        lambda p: 0 <= p < 1,
        "from 0 to below 1",
    ),
    (
        "train.betas",
        lambda pair: len(pair) == 2 and all(0 <= beta < 1 for beta in pair),
        "two numbers from 0 to below 1",
    ),
]
