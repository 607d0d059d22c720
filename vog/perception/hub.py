"""A pretrained model's files, from Hugging Face or a folder. None of its code ever runs."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor

from vog.errors import UserError

WEIGHTS = "model.safetensors"
ADVICE = "Give a Hugging Face name (its first use needs the network) or a folder."


class Pretrained:
    """`revision` is a commit of its repository, or the hash of a folder's weights. None is today's."""

    def __init__(self, name: str, revision: str | None = None, advice: str = ADVICE) -> None:
        self.advice = advice
        self.name, self.asked, self.is_folder = name, revision, Path(name).is_dir()
        if self.is_folder and revision and revision != self.revision:
            raise UserError(f"The weights in {name} have changed since they made these features.")

    @cached_property
    def revision(self) -> str:
        if not self.is_folder:
            return self.asked or self.file("config.json").parent.name
        with self.file(WEIGHTS).open("rb") as weights:
            return hashlib.file_digest(weights, "sha256").hexdigest()

    def file(self, name: str) -> Path:
        try:
            if self.is_folder:
                return (Path(self.name) / name).resolve(strict=True)
            return Path(hf_hub_download(self.name, name, revision=self.asked))
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from error

    def settings(self, name: str = "config.json") -> dict[str, Any]:
        try:
            return json.loads(self.file(name).read_bytes())
        except ValueError as error:
            raise self._unreadable(error) from error

    def kind(self, *allowed: str) -> str:
        if (kind := self.settings().get("model_type")) not in allowed:
            raise UserError(f"{self.name} is a {kind} model. Here it must be one of: {', '.join(allowed)}.")
        return kind

    @cached_property
    def _weights(self) -> Any:
        return safe_open(self.file(WEIGHTS), "pt")

    def __getitem__(self, key: str) -> Tensor:
        """Mapped from the file, so what is never used is never read."""
        try:
            return self._weights.get_tensor(key).float()
        except SafetensorError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> UserError:
        cause = str(error).splitlines()[0].rstrip(".")
        return UserError(f"The model {self.name} could not be loaded: {cause}. {self.advice}")
