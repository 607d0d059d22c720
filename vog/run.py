"""A run's folder: all that is needed to rebuild its model, and nothing that can run code."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import safetensors.torch
from torch import Tensor

from vog import documents, files, recipes
from vog.config import Config
from vog.data.collate import Collator
from vog.data.schema import OPEN_VOCABULARY, Layout
from vog.data.store import Store
from vog.data.strategies import is_joined
from vog.errors import UserError
from vog.model.grounder import Grounder

FORMAT = {"format": "vog-run", "version": 1}
DESCRIPTION, BEST, LAST = "run.json", "best.safetensors", "last.safetensors"


@dataclass
class Run:
    url: str
    config: Config
    layout: Layout  # of the features that it was trained on
    vocabulary: list[str]
    store_id: str
    store_url: str
    init_from: str | None = None

    @classmethod
    def open(cls, url: str) -> Self:
        url = files.absolute(url)
        path = files.join(url, DESCRIPTION)
        if not files.exists(path):
            raise UserError(f"{url} is not a run: it has no {DESCRIPTION}. Give the --out of `vog train`.")
        fields = {k: v for k, v in documents.read_versioned(path, FORMAT).items() if k not in FORMAT}
        try:
            config, layout = recipes.from_dict(fields.pop("config")), Layout(**fields.pop("layout"))
            return cls(url, config, layout, **fields)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged: an entry is missing or wrong ({error}).") from None

    def save(self) -> None:
        fields = asdict(self)
        del fields["url"]
        documents.write_json(self.file(DESCRIPTION), FORMAT | fields)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def has_prior(self) -> bool:
        return self.config.model.prior and self.layout.extractor.get("name") == OPEN_VOCABULARY

    def file(self, name: str) -> str:
        return files.join(self.url, name)

    def new_model(self) -> Grounder:
        # An untrained verb score would vote at random. Only the authors' models have one all the same.
        strategy = self.config.data.strategy
        verb_score = strategy == "sep" or (self.config.released and not is_joined(strategy))
        config = replace(self.config.model, prior=self.has_prior)
        return Grounder(config, len(self.vocabulary), self.layout, verb_score)

    def collator(self, store: Store, strategy: str | None = None, static: bool = False) -> Collator:
        strategy = strategy or self.config.data.strategy
        return Collator(store, self.vocabulary, strategy, self.config.released, static, self.has_prior)

    def load_model(self) -> Grounder:
        """The best checkpoint, ready to evaluate."""
        model = self.new_model()
        self.fill(model, self.read_checkpoint(BEST)[0], BEST)
        return model.eval()

    def fill(self, model: Grounder, weights: dict[str, Tensor], name: str) -> None:
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()
            raise UserError(f"{self.file(name)} does not fit the model of {DESCRIPTION}: {cause}") from None

    def write_checkpoint(self, name: str, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        """One file, with `state` as JSON in its header, so that it is replaced whole or not at all."""
        on_host = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        with TemporaryDirectory() as folder:  # as bytes, it would stand in memory twice more
            spool = Path(folder, name)
            try:
                safetensors.torch.save_file(on_host, spool, {"state": json.dumps(state)})
            except safetensors.SafetensorError as error:
                raise files.StorageError(
                    f"Cannot write {spool}: {error}. Set TMPDIR to a disk with room."
                ) from None
            with spool.open("rb") as source, files.create(self.file(name)) as target:
                shutil.copyfileobj(source, target, 1 << 22)

    def read_checkpoint(self, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
        if not files.exists(self.file(name)):
            raise UserError(f"{self.file(name)} is missing. Train the run to the end of an epoch.")
        data = files.read(self.file(name))
        try:
            tensors = safetensors.torch.load(data)
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            return tensors, json.loads(header["__metadata__"]["state"])
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise UserError(f"{self.file(name)} is damaged ({error}). Restore it from a copy.") from None

    def check_features(self, store: Store) -> None:
        """The numbers of frames and proposals are free to differ."""
        ours, theirs = (
            f"{json.dumps(layout.extractor, sort_keys=True)} (widths {layout.proposal_width} and "
            f"{layout.segment_width})"
            for layout in (self.layout, store.layout)
        )
        if ours != theirs:
            raise UserError(
                f"{self.url} was trained on features from {ours}, but {store.url} holds features from "
                f"{theirs}. Make the store with the run's extractor."
            )
