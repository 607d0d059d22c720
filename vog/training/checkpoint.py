"""Start a run, or take it up where it stopped."""

import sys
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from vog import custom, files, folders
from vog.config import Config
from vog.data.released import conventions_of
from vog.data.store import Store
from vog.errors import UserError
from vog.evaluation.predict import require_held_out
from vog.model.grounder import Grounder
from vog.recipes import dotted
from vog.run import BEST, DESCRIPTION, LAST, Model, Run, as_used, locate, with_code
from vog.run_format import METRICS

# These change how the work is done and not what it is, so a resumed run may change them.
FREE_SETTINGS = {
    "data.gather",
    "train.accumulate",
    "train.cuda_graphs",
    "train.worker_graphs",
    "train.log_steps",
    "train.trackers",
    "train.checkpoint_steps",
    "train.checkpoint_seconds",
    "eval.batch",
}
_ADAM = "adam/"


@dataclass
class Progress:
    """With the weights and Adam's moments, the whole state: data and dropout follow from the step."""

    step: int = 0
    best: dict[str, Any] | None = None  # the validation result of the best checkpoint
    validations: list[dict[str, Any]] = field(default_factory=list)  # the figures of each epoch


def _differences(old: dict[str, Any], new: dict[str, Any]) -> dict[str, str]:
    old, new = dotted(old), dotted(new)
    changed = (key for key, value in [*old.items(), *new.items()] if value != {})
    return {
        key: f"{key} is {old.get(key)} there and {new.get(key)} here"
        for key in changed
        if old.get(key) != new.get(key)
    }


def prepare_run(
    config: Config, store: Store, url: files.Location, init_from: files.Location | None = None
) -> Run:
    """The run at `url`, which is made unless the same one is there already."""
    url, parent_url = files.absolute(url), locate(init_from) if init_from else None
    config, notes = as_used(with_code(config), store.layout)
    if folders.require_ours(url, "a run", DESCRIPTION) and _has_begun(run := Run.open(url)):
        run = _same_run(run, config, store, parent_url)
    else:
        parent = _parent(parent_url, config, store) if parent_url else None
        vocabulary = conventions_of(config).vocabulary(store)
        if parent:
            vocabulary = list(dict.fromkeys(parent.vocabulary + vocabulary))
            notes += [f"Starting from {parent.url}. {parent.unfinished}"] * bool(parent.unfinished)
        run = Run(url, config, store.layout, vocabulary, store.id, store.url, parent_url, validations=[])
        run.note_pictures(store, parent)
        run.code = {kind: custom.source_of(part) for kind, part in vars(config.custom).items() if part}
    files.remove_unfinished(url)
    run.save()  # also when it resumes, so that storage which refuses a write does so before any training
    for note in notes:
        print(note, file=sys.stderr)
    return run


def _has_begun(run: Run) -> bool:
    """A command that was refused, or failed before its first step, has left nothing that is worth keeping."""
    return bool(run.validations) or any(files.exists(run.file(name)) for name in (LAST, BEST, METRICS))


def _parent(url: str, config: Config, store: Store) -> Run:
    """The run to start from. Whatever is wrong with it shows now, before there is a run to clean up."""
    parent = Run.open(url)
    parent.check_features(store)
    changes = _differences(
        *({"model": asdict(one.model), "custom.model": one.custom.model} for one in (parent.config, config))
    )
    if changed := [text for key, text in changes.items() if not key.endswith("dropout")]:
        raise UserError(f"{url} is another model: {'; '.join(changed)}. Use its model settings.")
    require_held_out(parent, store, "val", store.rows("val"))
    parent.load_model()
    return parent


def _same_run(run: Run, config: Config, store: Store, init_from: str | None) -> Run:
    old = asdict(run.config) | {"the store's id": run.store_id, "--init-from": run.init_from}
    new = asdict(config) | {"the store's id": store.id, "--init-from": init_from}
    if changed := [text for key, text in _differences(old, new).items() if key not in FREE_SETTINGS]:
        raise UserError(
            f"{run.url} holds another run: {'; '.join(changed)}. Give its own settings to resume it, or "
            "another --out. --init-from goes on from its weights, with the same model settings."
        )
    if files.exists(run.file(BEST)) and not files.exists(run.file(LAST)):
        raise UserError(
            f"{run.url} has weights but no {LAST} to resume from. Give it as --init-from instead."
        )
    if run.pictures is None:
        run.note_pictures(store)
    run.config, run.store_url = config, store.url
    return run


def initial_model(run: Run) -> Model:
    torch.manual_seed(run.config.seed)
    model = run.new_model()
    if own_loss := run.config.custom.loss:
        loss = custom.load(own_loss, "logits", "batch")
        vars(model)["loss"] = lambda batch: loss(model(batch), batch)  # a step prefers a model's own
    if run.init_from and not files.exists(run.file(LAST)):
        own, inherited = model.state_dict(), Run.open(run.init_from).load_model().state_dict()
        for name in own.keys() & inherited.keys():  # all but a verb score that only one of them has
            own[name][: len(inherited[name])] = inherited[name]  # new words follow the old ones
    if isinstance(model, Grounder) and model.verb is not None:
        model.verb.requires_grad_(run.conventions.trains_verb_score)
    return model


def save(run: Run, model: Model, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
    tensors = dict(model.state_dict())
    for name, weight in model.named_parameters():
        tensors |= {f"{_ADAM}{name}/{part}": value for part, value in optimizer.state.get(weight, {}).items()}
    run.write_checkpoint(LAST, tensors, asdict(progress))


def restore(run: Run, model: Model, optimizer: torch.optim.Optimizer) -> Progress:
    if not files.exists(run.file(LAST)):
        return Progress()
    tensors, state = run.read_checkpoint(LAST)
    weights = dict(model.named_parameters())
    run.fill(model, {key: value for key, value in tensors.items() if not key.startswith(_ADAM)}, LAST)
    for key, value in tensors.items():
        if key.startswith(_ADAM):
            _, name, part = key.split("/")
            optimizer.state[weights[name]][part] = value.to(weights[name].device, copy=True)
    return Progress(**state)


def reconcile(run: Run, progress: Progress, epochs_done: int) -> dict[str, Any] | None:
    """Make `progress` agree with the run's other files. Returns the result of a lost best checkpoint."""
    if len(progress.validations) < epochs_done:  # format 1 has them elsewhere
        progress.validations = (run.validations or [])[:epochs_done]
        progress.validations[:0] = [{}] * (epochs_done - len(progress.validations))
    if not files.exists(run.file(BEST)):
        lost, progress.best = progress.best, None
        return lost
    # A kill can leave it an epoch ahead, and other hardware may not reach the same figure again.
    progress.best = {key: value for key, value in run.read_checkpoint(BEST)[1].items() if key != "thresholds"}
    return None
