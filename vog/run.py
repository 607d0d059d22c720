"""A run's folder: all that is needed to rebuild its model, and nothing that runs code unasked."""

import copy
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from vog import custom, files, recipes, weights
from vog.config import Config, CustomConfig
from vog.data.collate import Collator
from vog.data.conventions import Conventions
from vog.data.released import conventions_of
from vog.data.schema import OPEN_VOCABULARY, Layout
from vog.data.store import Store
from vog.data.strategies import is_joined
from vog.data.things import ThingCollator
from vog.errors import UserError
from vog.model.grounder import Grounder
from vog.model.relations.model import RelationsModel
from vog.run_format import FORMAT, UNRECORDED, figures_of, read_records

DESCRIPTION, BEST, LAST = "run.json", "best.safetensors", "last.safetensors"
SHIPPED = str(Path(__file__).with_name("shipped"))
Model = Grounder | RelationsModel
Collate = Callable[..., Any]  # from groups, their features and any loss weights, to the model's batch
_ADVICE = {
    BEST: "Restore it from a copy, or delete it and run the command that trained it again.",
    LAST: f"Restore it from a copy, or delete it and give the run as --init-from to go on from {BEST}.",
}


def locate(url: files.Location) -> str:
    """A run's address. "shipped" means the run that comes with vog, unless a folder has that name."""
    return SHIPPED if url == "shipped" and not Path(url).exists() else files.absolute(url)


def with_code(config: Config) -> Config:
    """The settings with the user's own code read, checked and known by its hash."""
    config = replace(config, custom=CustomConfig(*map(custom.pin, vars(config.custom).values())))
    _model_class(config)
    if config.custom.loss and config.model.kind == "relations":
        raise UserError("The relations model has its own loss. Override its method `loss` in a custom.model.")
    if config.custom.loss:
        custom.load(config.custom.loss, "logits", "batch")
    return config


def _model_class(config: Config) -> Callable[..., Model]:
    """A user's own takes the arguments of the class that it stands for."""
    usual = RelationsModel if config.model.kind == "relations" else Grounder
    own = config.custom.model
    return custom.load(own, *inspect.signature(usual).parameters) if own else usual


def as_used(config: Config, layout: Layout) -> tuple[Config, list[str]]:
    """The settings without the parts that can have no effect, and a sentence for each part that went."""
    config, notes = copy.deepcopy(config), []
    model, extractor = config.model, layout.extractor.get("name")

    def drop(part: str, name: str, why: str) -> None:
        if value := getattr(getattr(config, part), name):
            setattr(getattr(config, part), name, type(value)())
            notes.append(f"{part}.{name} is not used: {why}.")

    if model.kind == "relations":
        if not layout.extractor.get("looks"):
            raise UserError(
                "model.kind=relations needs each region's look. Make a new store with `vog data from-videos`."
            )
        if config.released:
            raise UserError("released=true is for the paper's model, and not for model.kind=relations.")
        for name in "prior", "rotary", "role_names", "quick_start":
            drop("model", name, "it is a part of the paper's model")
        drop("train", "ranking", "the relations model has a loss of its own")
        drop("train", "cuda_graphs", "the relations model's batches vary in shape")
    if extractor != OPEN_VOCABULARY:
        drop("model", "prior", f"the features of the extractor {extractor!r} cannot be compared with text")
    if model.kind == "paper" and not model.prior:
        drop("model", "bank", "it is a part of model.prior")
    if not model.objects.layers:
        drop("model", "rotary", "there is no object transformer")
    if config.custom.model or config.custom.loss:  # a graph would replay the branch that it took first
        config.train.cuda_graphs = False
    if config.custom.loss:
        drop("train", "ranking", "it is a part of the loss that custom.loss replaces")
    if config.eval.threshold is not None:
        drop("train", "calibrate", "eval.threshold is set")
    if not is_joined(strategy := config.eval.strategy or config.data.strategy):
        drop("train", "calibrate", f"{strategy.upper()} needs no threshold")
    return config, notes


def pictures_in(store: Store, split: str) -> set[str]:
    clips = np.unique(store.query_clips[store.queries["split"].to_numpy() == split])
    return {mark for clip in clips for mark in store.pictures[clip]}


@dataclass
class Run:
    url: str
    config: Config
    layout: Layout  # of the features that it was trained on
    vocabulary: list[str]
    store_id: str
    store_url: str
    init_from: str | None = None
    validations: list[dict[str, Any]] | None = None  # of each epoch so far; None if it was trained elsewhere
    pictures: dict[str, str] | None = None  # fingerprints of its train and val clips, and of its ancestors'
    code: dict[str, str] = field(default_factory=dict)  # the source of each of `config.custom`

    def __post_init__(self) -> None:
        self._passport = custom.Passport()

    @classmethod
    def open(cls, url: files.Location) -> Self:
        url = locate(url)
        path = files.join(url, DESCRIPTION)
        if not files.exists(path):
            raise UserError(f"{url} is not a run: it has no {DESCRIPTION}. Give the --out of `vog train`.")
        fields = FORMAT.read(path)
        try:
            layout = Layout(**fields.pop("layout"))
            config = recipes.combine([UNRECORDED, dict(fields.pop("config"))], (), path)
            run = cls(url, as_used(config, layout)[0], layout, **fields)
            custom.admit(vars(config.custom), run.code)
            custom.admit(layout.extractor.get("custom", {}), layout.extractor.get("code", {}))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise FORMAT.damaged(path, f"an entry is missing or wrong ({error})") from None
        if run.validations is None and (records := read_records(url)):  # where format 1 has them
            run.validations = [figures_of(record["val"]) for record in records if "val" in record]
        return run

    def save(self) -> None:
        fields = asdict(self)
        del fields["url"]
        FORMAT.write(self.file(DESCRIPTION), fields)

    @property
    def epochs_done(self) -> int | None:
        return None if self.validations is None else len(self.validations)

    @property
    def unfinished(self) -> str | None:
        """How far the run got, as a sentence for whatever shows its results. None if it got to the end."""
        if self.epochs_done in (None, self.config.train.epochs):
            return None
        return (
            f"The run is unfinished: it has trained {self.epochs_done} of {self.config.train.epochs} epochs."
        )

    def seen(self, split: str) -> set[str] | None:
        """The pictures that it trained or validated on. Format 1 knows them only while its store is there."""
        if self.pictures is not None:
            return set(self.pictures[split].split())
        with suppress(UserError):
            if (store := Store(self.store_url)).id == self.store_id:
                return pictures_in(store, split)
        return None

    def note_pictures(self, store: Store, parent: Run | None = None) -> None:
        self.pictures = {
            split: " ".join(sorted(pictures_in(store, split).union((parent and parent.seen(split)) or ())))
            for split in ("train", "val")
        }

    def seen_clips(self, split: str, store: Store, queries: np.ndarray) -> list[str] | None:
        """The clips of those `queries` that the run saw as `split`, or None if that cannot be known."""
        if self.pictures is None and store.id == self.store_id:
            return []
        if (seen := self.seen(split)) is None:
            return None
        clips = np.unique(store.query_clips[queries])
        return [store.clip_ids[clip] for clip in clips if store.pictures[clip] & seen]

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def conventions(self) -> Conventions:
        return conventions_of(self.config)

    @property
    def has_prior(self) -> bool:
        return self.config.model.prior and self.layout.extractor.get("name") == OPEN_VOCABULARY

    def file(self, name: str) -> str:
        return files.join(self.url, name)

    def new_model(self) -> Model:
        if self.config.model.kind == "relations":
            return _model_class(self.config)(self.config.model, self.layout)
        verb_score = self.conventions.has_verb_score(self.config.data.strategy)
        config = replace(self.config.model, prior=self.has_prior)
        return _model_class(self.config)(config, len(self.vocabulary), self.layout, verb_score)

    def collator(self, store: Store, strategy: str | None = None, static: bool = False) -> Collate:
        strategy = strategy or self.config.data.strategy
        if self.config.model.kind == "relations":
            return ThingCollator.of(store, strategy)
        return Collator(store, self.vocabulary, strategy, self.conventions, static, self.has_prior)

    def load_model(self) -> Model:
        """The best checkpoint, ready to evaluate."""
        model = self.new_model()
        self.fill(model, self.read_checkpoint(BEST)[0], BEST)
        return model.eval()

    def fill(self, model: Model, tensors: dict[str, Tensor], name: str) -> None:
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()
            raise UserError(f"{self.file(name)} does not fit the model of {DESCRIPTION}: {cause}") from None

    def write_checkpoint(self, name: str, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        weights.write(self.file(name), tensors, state)

    def read_checkpoint(self, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
        if not files.exists(self.file(name)):
            raise UserError(
                f"{self.file(name)} is missing. Run the `vog train` command again, to the end of an epoch."
            )
        return weights.read(self.file(name), _ADVICE[name])

    def check_features(self, store: Store) -> None:
        """The numbers of frames and proposals are free to differ."""
        layouts = self.layout, store.layout
        first, second = (json.loads(json.dumps(layout.extractor)) for layout in layouts)
        keys = sorted(
            key for key in first | second if key not in ("name", "code") and first.get(key) != second.get(key)
        )
        ours, theirs = (
            ", ".join([repr(one.extractor.get("name")), *(f"{k}={one.extractor.get(k)!r:.60}" for k in keys)])
            + f" (widths {one.proposal_width} and {one.segment_width})"
            for one in layouts
        )
        if keys or ours != theirs:
            raise UserError(
                f"{self.url} was trained on features from {ours}, but {store.url} holds features from "
                f"{theirs}. Make the store with the run's extractor."
            )
