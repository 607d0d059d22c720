"""hf:// as a file system for reading. A file is downloaded to Hugging Face's cache on its first use."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

from fsspec import AbstractFileSystem
from huggingface_hub import HfApi, errors, parse_hf_uri


@contextmanager
def _asking() -> Iterator[None]:
    """The library's own messages are several paragraphs long."""
    try:
        yield
    except errors.HfUriError:
        raise OSError("write it as hf://OWNER/NAME/PATH, or hf://datasets/OWNER/NAME/PATH") from None
    except errors.RevisionNotFoundError:
        raise OSError("the repository has no such revision. Check what follows the @") from None
    except errors.RepositoryNotFoundError:
        raise OSError(
            "there is no such repository, or you may not read it. Check its name, which for a data set "
            "starts with hf://datasets/, or run `hf auth login`"
        ) from None
    except (errors.HTTPError, errors.LocalEntryNotFoundError, ConnectionError) as error:
        cause = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
        raise OSError(
            f"the request to Hugging Face failed ({cause}). Check the network, HF_ENDPOINT and HF_HUB_OFFLINE"
        ) from None


class _Repository:
    """It stays at the commit that was current when this process first read it, so two never mix."""

    def __init__(self, kind: str, name: str, revision: str | None) -> None:
        if kind not in ("model", "dataset"):
            raise OSError(f"vog reads the repositories of models and data sets, and this is a {kind}")
        self.api, self.name = HfApi(), name
        commit = self.api.repo_info(name, repo_type=kind, revision=revision).sha
        self.place: dict[str, Any] = {"repo_type": kind, "revision": commit}
        self.downloaded: dict[str, str] = {}

    @cached_property
    def folders(self) -> dict[str, dict[str, int]]:
        """The size of each entry of each folder."""
        folders: dict[str, dict[str, int]] = defaultdict(dict, {"": {}})
        for entry in self.api.list_repo_tree(self.name, recursive=True, **self.place):
            folder, _, name = entry.path.rpartition("/")
            folders[folder][name] = getattr(entry, "size", 0)
        return dict(folders)

    def download(self, inner: str) -> str:
        if inner not in self.downloaded:
            self.downloaded[inner] = self.api.hf_hub_download(self.name, inner, **self.place)
        return self.downloaded[inner]


_repository = cache(_Repository)


def _locate(path: str) -> tuple[_Repository, str]:
    uri = parse_hf_uri(f"hf://{path}")
    return _repository(uri.type, uri.id, uri.revision), uri.path_in_repo


class Hub(AbstractFileSystem):
    protocol = "hf"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        with _asking():
            path = self._strip_protocol(path)
            repository, inner = _locate(path)
            if inner in repository.folders:
                return {"name": path, "type": "directory", "size": 0}
        folder, _slash, name = inner.rpartition("/")
        if name not in repository.folders.get(folder, {}):
            raise FileNotFoundError(path)
        return {"name": path, "type": "file", "size": repository.folders[folder][name]}

    def exists(self, path: str, **_: Any) -> bool:
        try:  # fsspec's own takes any failure for a missing file
            return bool(self.info(path))
        except FileNotFoundError:
            return False

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        if (own := self.info(path))["type"] == "file":
            return [own]
        repository, inner = _locate(own["name"])
        return [self.info(f"{own['name']}/{name}") for name in repository.folders[inner]]

    def on_disk(self, path: str) -> str:
        if self.info(path)["type"] != "file":
            raise IsADirectoryError("it is a folder")
        with _asking():
            repository, inner = _locate(self._strip_protocol(path))
            return repository.download(inner)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        return Path(self.on_disk(path)).open("rb")

    def cat_file(self, path: str, start: int = 0, end: int | None = None, **_: Any) -> bytes:
        with self._open(path) as file:
            file.seek(start)
            return file.read(-1 if end is None else end - start)
