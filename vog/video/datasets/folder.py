"""A benchmark's downloads, unpacked anywhere under one folder."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from vog import files
from vog.errors import UserError
from vog.video.sources import MEDIA


class Folder:
    def __init__(self, url: str) -> None:
        self.url = url
        self._files, self._media = defaultdict[str, list[str]](list), dict[str, str]()
        for path in _walk(url, set()):
            name = posixpath.basename(path)
            self._files[name].append(path)
            if MEDIA.fullmatch(name):
                self._media.setdefault(posixpath.splitext(name)[0], path)

    def find(self, *names: str) -> str | None:
        """The file that has the first of these names."""
        paths = next((self._files[name] for name in names if name in self._files), [])
        if len(paths) > 1:
            raise UserError(f"{self.url} has both {paths[0]} and {paths[1]}. Keep one.")
        return files.join(self.url, paths[0]) if paths else None

    def need(self, name: str, advice: str) -> str:
        if not (found := self.find(name)):
            raise UserError(f"{self.url} has no {name}. {advice}")
        return found

    def media(self, name: str) -> str:
        """Downloads differ in their extensions. One that is missing is reported where it is opened."""
        exact = self._files.get(posixpath.basename(name))
        stem = posixpath.splitext(posixpath.basename(name))[0]
        return files.join(self.url, exact[0] if exact else self._media.get(stem, name))


def _walk(url: str, seen: set[str]) -> Iterator[str]:
    """Large downloads are often linked into place, and `files.walk` follows no link."""
    seen.add(url := files.absolute(url))
    for path in files.walk(url):
        if not (files.is_local(url) and Path(url, path).is_dir()):
            yield path
        elif (linked := files.absolute(files.join(url, path))) not in seen:
            yield from (f"{path}/{inner}" for inner in _walk(linked, seen))
