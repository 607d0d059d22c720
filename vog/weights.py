"""Files of tensors. Each is one safetensors file, with a JSON state and a checksum in its header."""

import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from vog import files
from vog.formats import Damaged


def _checksum(tensors: dict[str, Tensor], state: str) -> str:
    digest = hashlib.sha256(state.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write(url: str, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
    on_host = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    owners = Counter(tensor.untyped_storage().data_ptr() for tensor in on_host.values())
    for key, tensor in on_host.items():  # safetensors refuses tied weights
        on_host[key] = tensor.clone() if owners[tensor.untyped_storage().data_ptr()] > 1 else tensor
    text = json.dumps(state)
    with files.explained(url, "write"), TemporaryDirectory() as folder:
        spool = Path(folder, "spool")  # as bytes, it would stand in memory twice more
        try:
            safetensors.torch.save_file(on_host, spool, {"state": text, "checksum": _checksum(on_host, text)})
        except safetensors.SafetensorError as error:
            raise files.StorageError(
                f"Cannot prepare {url} in {folder}: {error}. Free some space, or set TMPDIR to another disk."
            ) from None
        with spool.open("rb") as source, files.create(url) as target:
            shutil.copyfileobj(source, target, 1 << 22)


def stamp(url: str) -> str:
    """Tells two files apart by their first bytes, which hold the checksum."""
    fs, path = files.filesystem(url)
    with files.explained(url):
        return hashlib.sha256(fs.cat_file(path, 0, 1 << 16)).hexdigest()


def read(url: str, advice: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """`advice` says how to mend a damaged file."""
    data = files.read(url)
    try:
        tensors = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        text = header.pop("state")
        if header and header != {"checksum": _checksum(tensors, text)}:  # run format 1 has none
            raise ValueError("its checksum is wrong, so it was altered")
        return tensors, json.loads(text)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise Damaged(f"{url} is damaged: {error}. {advice}") from None
